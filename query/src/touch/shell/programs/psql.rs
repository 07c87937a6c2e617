//! psql, createdb and dropdb, as `postgres://HOST/DATABASE/TABLE`.

use deedbook_proto::v1::Verb::{Create, Delete, Read, Update};

use super::{
    databases,
    sql::{self, Engine, Object},
};
use crate::touch::shell::{
    call::{Call, Input, UNSTATED, named_uri},
    reading::LossKind,
    word::{Word, is_among},
};

/// psql's own commands that only show something.
const SHOWING: &str = r"\d \d+ \dt \dt+ \di \dn \du \dv \df \dx \l \l+ \x \timing \conninfo \q";
const PSQL_FLAGS: &str = "h|host= p|port= U|username= d|dbname= c|command= f|file= o|output= \
    v|set|variable= F|field-separator= P|pset= w|no-password W q|quiet t|tuples-only A|no-align \
    X|no-psqlrc x a e b 1|single-transaction csv l|list";
const DATABASE_FLAGS: &str = "h|host= p|port= U|username= w|no-password W e|echo if-exists \
    f|force O|owner= E|encoding=";

/// Each part is `None` until something states it.
#[derive(Default)]
struct Connection {
    host: Option<Word>,
    port: Option<Word>,
    database: Option<Word>,
}

pub fn read(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let is_psql = name == "psql";
    let options = call.options(arguments, if is_psql { PSQL_FLAGS } else { DATABASE_FLAGS })?;
    call.streams(options.values("f"), Read);
    for output in options.values("o") {
        if output.text.starts_with('|') {
            call.opaque_because("pipes its output into a command");
        } else {
            call.file(output, Update);
        }
    }
    let stated = |flag, variable| options.value(flag).cloned().or(call.scope.environment(variable));
    let mut connection = Connection {
        // The address is where it connects, whatever the host's name.
        host: call.scope.environment("PGHOSTADDR").or(stated("h", "PGHOST")),
        port: stated("p", "PGPORT"),
        database: call.scope.environment("PGDATABASE"),
    };
    let target = options.value("d").or(options.operands.first().copied());
    let is_known = !call.scope.is_assigned("PGSERVICE")
        && target.is_none_or(|it| it.known().and_then(|it| connection.take(it)).is_some());
    let server = connection.server().filter(|_| is_known);
    let database = connection.database.as_ref().map_or(Some(UNSTATED), Word::known);
    let uri = |names: &[&str]| named_uri("postgres", &[&[server.as_deref()?], names].concat());
    let database_uri = database.and_then(|name| uri(&[name]));
    if !is_psql {
        if name == "dropdb" {
            call.lose_named(LossKind::Database, name, database_uri.clone(), database);
        }
        call.url(&database_uri?, if name == "dropdb" { Delete } else { Create });
        return Some(());
    }
    databases::connect(call, database_uri);
    let scripts: Vec<String> = match call.input {
        _ if options.has_any("c f l") => options.values("c").map(databases::statements).collect(),
        Input::Text(text) => vec![text.clone()],
        _ => return None,
    };
    if options.has("f") {
        call.opaque_because("runs a file that is not read");
    }
    let is_set = |settings: &str| {
        options.values("v").any(|it| is_among(&it.text.to_ascii_lowercase(), settings))
    };
    // Otherwise psql carries on after an error, and may still exit with 0.
    let stops = is_set("on_error_stop=1 on_error_stop=on");
    let is_one_command = options.values("c").count() == 1 && !options.has("f");
    call.is_certain &= stops || is_one_command;
    call.is_certain &= !is_set("autocommit=off autocommit=0 autocommit=false autocommit=no");
    let only_shows = |line: &&str| {
        is_among(line.split_whitespace().next().unwrap_or_default(), SHOWING)
            && line.matches('\\').count() == 1
    };
    let without_showing = |script: &String| {
        script.lines().filter(|line| !only_shows(line)).collect::<Vec<_>>().join("\n")
    };
    let text = scripts.iter().map(without_showing).collect::<Vec<_>>().join("\n;");
    let settings = call.scope.environment("PGOPTIONS").unwrap_or_default();
    let path = settings.text.split_once("search_path=").and_then(|it| it.1.split(' ').next());
    let is_path_known = settings.known().is_some() && path.is_none_or(|it| !it.contains(','));
    let effects = sql::read(&text, Engine::Postgres, path.map(str::to_owned));
    databases::list(&effects, call, |object| match object {
        Object::Database(name) => uri(&[name]),
        Object::Table { schema, name } if is_path_known => match schema.as_deref() {
            None | Some("public") => uri(&[database?, name]),
            Some(schema) => uri(&[database?, &format!("{schema}.{name}")]),
        },
        _ => None,
    });
    Some(())
}

impl Connection {
    /// `HOST:PORT`, if both are known.
    fn server(&self) -> Option<String> {
        let host = self.host.as_ref().map_or(Some(UNSTATED), Word::known)?;
        let port = self.port.as_ref().map_or(Some("5432"), Word::known)?;
        // A path is the directory of a local socket.
        let host = if host.starts_with('/') { "localhost" } else { host };
        (!host.contains(',')).then(|| format!("{host}:{port}"))
    }

    /// Takes in a database's name, a URI or a list of `key=value`.
    fn take(&mut self, target: &str) -> Option<()> {
        let set = |part: &mut Option<Word>, text: &str| {
            if !text.is_empty() {
                *part = Some(Word::literal(text));
            }
        };
        let uri = target.strip_prefix("postgres://").or(target.strip_prefix("postgresql://"));
        let settings = match uri {
            Some(uri) => {
                let (location, settings) = uri.split_once('?').unwrap_or((uri, ""));
                let (authority, database) = location.split_once('/').unwrap_or((location, ""));
                let server = authority.rsplit('@').next()?;
                if server.contains(['%', '[', ',']) || database.contains(['%', '@']) {
                    return None;
                }
                let (host, port) = server.split_once(':').unwrap_or((server, ""));
                set(&mut self.host, host);
                set(&mut self.port, port);
                set(&mut self.database, database);
                settings
            }
            None if target.contains('=') => target,
            None => {
                set(&mut self.database, target);
                ""
            }
        };
        for setting in settings.split([' ', '&']).filter(|setting| !setting.is_empty()) {
            match setting.split_once('=').filter(|_| !setting.contains(['\'', '\\', '%']))? {
                ("host", host) => set(&mut self.host, host),
                ("port", port) => set(&mut self.port, port),
                ("dbname", database) => set(&mut self.database, database),
                ("user" | "password" | "sslmode" | "connect_timeout" | "application_name", _) => {}
                _ => return None,
            }
        }
        Some(())
    }
}
