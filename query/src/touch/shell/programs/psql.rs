//! psql, createdb and dropdb, as `postgres://HOST/DATABASE/TABLE`.

use deedbook_proto::v1::Verb::{Connect, Create, Delete, Read, Update};

use super::sql::{self, Object};
use crate::touch::shell::{
    call::{Call, Input, UNSTATED},
    options::Options,
    word::Word,
};

const PSQL_FLAGS: &str = "h|host= p|port= U|username= d|dbname= c|command= f|file= o|output= \
    v|set|variable= F|field-separator= P|pset= w|no-password W q|quiet t|tuples-only A|no-align \
    X|no-psqlrc x a e b 1|single-transaction csv";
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
    let options = Options::parse(arguments, if is_psql { PSQL_FLAGS } else { DATABASE_FLAGS })?;
    call.streams(options.values("f"), Read);
    call.files(options.values("o"), Update);
    let stated = |flag, variable| options.value(flag).cloned().or(call.scope.environment(variable));
    let mut connection = Connection {
        host: stated("h", "PGHOST"),
        port: stated("p", "PGPORT"),
        database: call.scope.environment("PGDATABASE"),
    };
    if let Some(target) = options.value("d").or(options.operands.first().copied()) {
        connection.take(target.known()?)?;
    }
    let part = |word: &Option<Word>, default: &str| {
        word.as_ref().map_or(Some(default), Word::known).map(str::to_owned)
    };
    let host = part(&connection.host, UNSTATED)?;
    let port = part(&connection.port, "5432")?;
    if host.contains(',') || call.scope.is_assigned("PGSERVICE") {
        return None;
    }
    // A path is the directory of a local socket.
    let server = format!("{}:{port}", if host.starts_with('/') { "localhost" } else { &host });
    let database = part(&connection.database, UNSTATED)?;
    if !is_psql {
        connection.database?;
        let verb = if name == "dropdb" { Delete } else { Create };
        call.named("postgres", &[&server, &database], verb);
        return Some(());
    }
    call.named("postgres", &[&server, &database], Connect);
    let scripts: Vec<&str> = match call.input {
        _ if options.has_any("c f") => {
            options.values("c").map(Word::known).collect::<Option<_>>()?
        }
        Input::Text(text) => vec![text],
        _ => return None,
    };
    call.opaque_if(options.has("f"));
    // Otherwise psql carries on after an error, and may still exit with 0.
    let stops =
        options.values("v").any(|set| set.is("ON_ERROR_STOP=1") || set.is("ON_ERROR_STOP=on"));
    let is_one_command = options.values("c").count() == 1 && !options.has("f");
    let effects = sql::read(&scripts.join("\n;"));
    call.is_certain &= (stops || is_one_command) && !effects.may_roll_back;
    for (object, verb) in &effects.uses {
        match object {
            Object::Database(name) => call.named("postgres", &[&server, name], *verb),
            Object::Table(name) => call.named("postgres", &[&server, &database, name], *verb),
        }
    }
    (!effects.is_opaque).then_some(())
}

impl Connection {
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
