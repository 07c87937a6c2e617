//! The clients of MySQL, SQLite, Redis and MongoDB, and what they share with psql.

use deedbook_proto::v1::Verb::{self, Connect, Create, Delete, Read, Update};

use super::sql::{self, Effects, Engine, Object};
use crate::touch::{
    resource,
    shell::{
        call::{Call, Input, UNSTATED, named_uri},
        options::Options,
        reading::LossKind,
        word::{Word, is_among},
    },
};

const MYSQL_FLAGS: &str = "h|host= P|port= u|user= p|password? D|database= e|execute= S|socket= \
    protocol= ssl-mode= default-character-set= N|skip-column-names B|batch s|silent t|table \
    E|vertical v|verbose r|raw f|force";
const SQLITE_FLAGS: &str = "- header noheader column csv json line list table box markdown batch \
    bail echo readonly separator= nullvalue=";
const REDIS_FLAGS: &str =
    "h= p= n= u= a|pass= user= c raw no-raw tls no-auth-warning scan pattern= count=";
const MONGO_FLAGS: &str =
    "h|host= port= u|username= p|password= authenticationDatabase= quiet eval=";

const REDIS_READS: &str = "ping info dbsize keys scan get mget exists ttl type hget hgetall lrange \
    llen smembers scard zrange zcard strlen";
const REDIS_WRITES: &str = "set setex incr decr expire hset hdel lpush rpush sadd srem zadd zrem";

/// Lists what SQL does. `uri` gives the URI of each object in it.
pub fn list(effects: &Effects, call: &mut Call, uri: impl Fn(&Object) -> Option<String>) {
    call.is_certain &= !effects.may_roll_back;
    for used in &effects.uses {
        let uri = uri(&used.object);
        match &uri {
            Some(uri) => call.url(uri, used.verb),
            None => call.opaque(),
        }
        if let Some(command) = used.loss {
            let name = match &used.object {
                Object::Database(name) | Object::Table { name, .. } => Some(name.as_str()),
                Object::Unnamed => None,
            };
            call.lose_named(LossKind::Database, command, uri, name.filter(|name| *name != "*"));
        }
    }
    if effects.is_opaque {
        call.opaque_because("runs SQL that may do more than it names");
    }
}

/// The SQL in a word. If its end is not known, its last statement is made one that cannot be parsed.
pub fn statements(word: &Word) -> String {
    if word.known().is_some() { word.text.clone() } else { format!("{} (", word.text) }
}

/// The statements that a client is given, or else fed.
fn script<'w>(given: impl Iterator<Item = &'w Word>, call: &Call) -> Option<String> {
    let texts: Vec<String> = given.map(statements).collect();
    match call.input {
        _ if !texts.is_empty() => Some(texts.join("\n;")),
        Input::Text(text) => Some(text.clone()),
        _ => None,
    }
}

/// `HOST` or `HOST:PORT`. `None` if a part is not known.
fn server(host: Option<&Word>, port: Option<&Word>, default_port: &str) -> Option<String> {
    let host = host.map_or(Some(UNSTATED), Word::known)?;
    let port = port.map_or(Some(default_port), Word::known)?;
    Some(if port == default_port { host.into() } else { format!("{host}:{port}") })
}

/// `mysql://HOST/DATABASE/TABLE`.
pub fn mysql(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = call.options(arguments, MYSQL_FLAGS)?;
    let stated = |flag, variable| options.value(flag).cloned().or(call.scope.environment(variable));
    let host = stated("h", "MYSQL_HOST");
    let server = server(host.as_ref(), stated("P", "MYSQL_TCP_PORT").as_ref(), "3306");
    let uri = |names: &[&str]| named_uri("mysql", &[&[server.as_deref()?], names].concat());
    if name == "mysqladmin" {
        let [action, database] = options.operands[..] else { return None };
        let verb = [("drop", Delete), ("create", Create)].iter().find(|it| action.is(it.0))?.1;
        let uri = database.known().and_then(|name| uri(&[name]));
        if verb == Delete {
            call.lose_named(LossKind::Database, "mysqladmin drop", uri.clone(), database.known());
        }
        call.url(&uri?, verb);
        return Some(());
    }
    let database = options.value("D").or(options.operands.first().copied());
    let database = database.map_or(Some(UNSTATED), Word::known);
    connect(call, database.and_then(|name| uri(&[name])));
    call.is_certain &= !options.has("f");
    let effects = sql::read(&script(options.values("e"), call)?, Engine::MySql, None);
    list(&effects, call, |object| match object {
        Object::Database(name) => uri(&[name]),
        Object::Table { schema, name } => uri(&[schema.as_deref().or(database)?, name]),
        Object::Unnamed => None,
    });
    Some(())
}

pub fn connect(call: &mut Call, uri: Option<String>) {
    match uri {
        Some(uri) => call.url(&uri, Connect),
        None => call.opaque(),
    }
}

/// The file, and each table as `FILE/TABLE`.
pub fn sqlite(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = Options::parse(arguments, SQLITE_FLAGS)?;
    let (path, given) = options.operands.split_first()?;
    let is_in_memory = path.is(":memory:") || path.is("");
    let Some(text) = script(given.iter().copied(), call) else {
        call.perhaps(|call| call.files((!is_in_memory).then_some(*path), Update));
        return None;
    };
    let is_harmless = |line: &&str| {
        let command = line.trim_start_matches(';').split(' ').next().unwrap_or_default();
        is_among(command, ".tables .schema .headers .mode .width .dump .indexes .quit .exit")
    };
    let statements: Vec<&str> = text.lines().filter(|line| !is_harmless(line)).collect();
    let effects = sql::read(&statements.join("\n"), Engine::Sqlite, None);
    if is_in_memory {
        return (!effects.is_opaque).then_some(());
    }
    let writes = effects.is_opaque || effects.uses.iter().any(|it| it.verb != Read);
    call.is_certain &= !effects.is_opaque && !effects.may_roll_back;
    call.file(path, if writes && !options.has("readonly") { Update } else { Read });
    let file = call.locate(path);
    list(&effects, call, |object| match object {
        Object::Table { schema: None, name } => {
            Some(resource::normalise(&format!("./{name}"), &resource::display(file.as_ref()?)))
        }
        _ => None,
    });
    Some(())
}

/// `redis://HOST/DATABASE/KEY`.
pub fn redis(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let (options, words) = Options::leading(arguments, REDIS_FLAGS)?;
    let mut server = server(options.value("h"), options.value("p"), "6379");
    let mut database = options.value("n").map_or(Some("0"), Word::known).map(str::to_owned);
    if let Some(url) = options.value("u") {
        let url = url.known().map(|url| resource::normalise(url, ""));
        let mut parts = url.iter().flat_map(|url| url.split('/').skip(2));
        server = parts.next().map(|it| it.trim_end_matches(":6379").to_owned());
        database = parts.next().map(str::to_owned).or(database);
    }
    let uri = |names: &[&str]| named_uri("redis", &[&[server.as_deref()?], names].concat());
    let typed: Vec<Word> = match call.input {
        _ if options.has("scan") => {
            [Word::literal("keys")].into_iter().chain(options.value("pattern").cloned()).collect()
        }
        Input::Text(line) if words.is_empty() && line.lines().count() == 1 => {
            shlex::split(line)?.into_iter().map(Word::literal).collect()
        }
        _ => words.to_vec(),
    };
    let (command, keys) = typed.split_first()?;
    let command = command.known()?.to_ascii_lowercase();
    // It exits with 0 though the server refuses.
    call.is_certain = false;
    let (verb, keys): (Verb, _) = match command.as_str() {
        "flushall" | "flushdb" => {
            let uri = if command == "flushall" { uri(&[]) } else { uri(&[database.as_deref()?]) };
            call.lose(LossKind::Database, &command.to_ascii_uppercase(), uri.clone());
            call.url(&uri?, Delete);
            return Some(());
        }
        "keys" if keys.first().is_some_and(|pattern| !pattern.is("*")) => (Read, &keys[..1]),
        "del" | "unlink" if keys.iter().any(|key| key.known().is_none()) => {
            delete_listed_keys(call);
            return None;
        }
        "del" | "unlink" => (Delete, keys),
        command if is_among(command, REDIS_WRITES) => (Update, keys.get(..1)?),
        command if is_among(command, REDIS_READS) => {
            call.url(&uri(&[database.as_deref()?])?, Read);
            return Some(());
        }
        _ => return None,
    };
    for key in keys {
        call.url(&uri(&[database.as_deref()?, key.known()?])?, verb);
    }
    Some(())
}

/// Takes keys that the text does not name for those that its script has just listed.
fn delete_listed_keys(call: &mut Call) {
    let mut uses = call.reading.resources.iter();
    let listed = uses.rfind(|it| it.verb == Read && it.uri.starts_with("redis:"));
    if let Some(uri) = listed.map(|it| it.uri.clone()) {
        call.url(&uri, Delete);
        call.lose(LossKind::Database, "DEL", Some(uri));
    }
}

/// Always opaque, as its language is JavaScript. Only its plainest losses are seen.
pub fn mongo(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = call.options(arguments, MONGO_FLAGS)?;
    let url = options.operands.first().and_then(|it| it.known()).filter(|it| it.contains("://"));
    let uri = url.map(|url| resource::normalise(url.split('?').next().unwrap_or(url), ""));
    if let Some(uri) = &uri {
        call.url(uri, Connect);
    }
    let text = script(options.values("eval"), call)?.replace(' ', "");
    for method in ["dropDatabase()", "drop()", "deleteMany({})", "remove({})"] {
        if text.contains(&format!(".{method}")) {
            call.lose(LossKind::Database, method, uri.clone());
        }
    }
    None
}
