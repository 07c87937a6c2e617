//! docker, as `docker://container/NAME`, `docker://image/NAME` and `docker://volume/NAME`.

use deedbook_proto::v1::Verb::{self, Create, Delete, Execute, Read, Update};

use crate::touch::{
    resource,
    shell::{
        call::{Call, Code, Machine, Mount, named_uri},
        options::Options,
        reading::{Audience, LossKind, Report},
        word::{Word, is_among},
    },
};

const RUN_FLAGS: &str = "= T d|detach i|interactive t|tty rm init privileged read-only name= \
    v|volume= mount= e|env= env-file= p|publish= w|workdir= u|user= network|net= entrypoint= \
    restart= platform= m|memory= cpus= gpus= l|label= h|hostname= add-host= cap-add= pull=";

const COMPOSE_FLAGS: &str = "= f|file= p|project-name= profile= env-file= project-directory= ansi=";

pub fn read(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    if name == "docker-compose" {
        return compose(arguments, call);
    }
    let (global, arguments) = Options::leading(arguments, "= H|host= c|context=")?;
    let is_elsewhere = global.has_any("H c")
        || ["DOCKER_HOST", "DOCKER_CONTEXT"].iter().any(|name| call.scope.is_assigned(name));
    let listed = call.reading.resources.len();
    let result = command(arguments, call);
    if is_elsewhere {
        // The URIs have no place for another daemon.
        call.reading.resources.truncate(listed);
        call.opaque_because("reaches another daemon");
    }
    result
}

fn command(arguments: &[Word], call: &mut Call) -> Option<()> {
    let (first, rest) = arguments.split_first()?;
    let (kind, command, rest) = match first.known()? {
        "compose" => return compose(rest, call),
        "version" | "info" => return Some(()),
        "buildx" | "builder" => match rest.first()?.known()? {
            "build" => ("image", "build", &rest[1..]),
            command => ("builder", command, &rest[1..]),
        },
        kind @ ("container" | "image" | "volume" | "network" | "system") => {
            (kind, rest.first()?.known()?, &rest[1..])
        }
        "rmi" => ("image", "rm", rest),
        "images" => ("image", "ls", rest),
        command @ ("pull" | "push" | "build" | "tag") => ("image", command, rest),
        // It takes objects of any kind.
        "inspect" => return None,
        command => ("container", command, rest),
    };
    let (verb, flags) = match (kind, command) {
        ("container", "run" | "create") => return run(rest, command == "run", call),
        ("container", "exec") => {
            let (container, inner) = Options::leading(rest, RUN_FLAGS)?.1.split_first()?;
            object(call, kind, container, Execute);
            return inside(inner, Vec::new(), call);
        }
        (_, "prune") => return prune(kind, rest, call),
        ("system", "reset") => return prune(kind, &[Word::literal("--volumes")], call),
        ("system", "df" | "info") => return Some(()),
        ("image", "build") => {
            const FLAGS: &str = "t|tag= f|file= build-arg= target= platform= no-cache pull q|quiet";
            let options = Options::parse(rest, FLAGS)?;
            let contexts = options.operands.iter().copied().filter(|path| !path.text.contains(':'));
            call.streams(contexts.chain(options.values("f")), Read);
            for tag in options.values("t") {
                object(call, kind, tag, Create);
            }
            call.routine("docker build");
            return Some(());
        }
        ("image", "tag") => {
            let [from, to] = rest else { return None };
            object(call, kind, from, Read);
            object(call, kind, to, Create);
            return Some(());
        }
        (_, "ls" | "ps" | "list") => {
            call.named("docker", &[kind], Read);
            return Some(());
        }
        (_, "rm" | "remove") => (Delete, "f|force volumes|v"),
        ("container", "start" | "stop" | "restart" | "kill" | "pause" | "unpause") => {
            (Update, "t|time|timeout= s|signal=")
        }
        ("container", "logs") => (Read, "f|follow t|timestamps n|tail= since= until="),
        (_, "inspect") => (Read, "f|format="),
        ("image", "pull") => (Create, "q|quiet platform="),
        ("image", "push") => (Read, "q|quiet"),
        ("volume" | "network", "create") => (Create, "d|driver= label="),
        _ => return None,
    };
    let options = call.options(rest, flags)?;
    for name in options.operands.iter() {
        object(call, kind, name, verb);
        if kind == "volume" && verb == Delete {
            let uri = name.known().and_then(|name| named_uri("docker", &[kind, name]));
            call.lose_named(LossKind::Volumes, "docker volume rm", uri, name.known());
        }
    }
    if command == "push" {
        call.send("docker push", None, Audience::Remote);
    }
    // A push changes a registry, and `rm -v` removes volumes that have no name.
    (command != "push" && !options.has("volumes") && !options.operands.is_empty()).then_some(())
}

/// Always opaque, as only the daemon knows what is unused. Its output names them.
fn prune(kind: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = call.options(arguments, "= a|all f|force volumes filter= keep-storage=")?;
    let kinds = match kind {
        "builder" => {
            call.named("docker", &["cache"], Update);
            return Some(());
        }
        "system" if options.is_on("volumes") => "container image network volume",
        "system" => "container image network",
        kind => kind,
    };
    if is_among("volume", kinds) {
        let uri = named_uri("docker", &["volume", "*"]);
        call.lose(LossKind::Volumes, &format!("docker {kind} prune"), uri);
    }
    call.is_certain = false;
    for kind in kinds.split(' ') {
        call.named("docker", &[kind, "*"], Delete);
    }
    call.reports(Report::Docker, Some(String::new()));
    call.opaque_because("removes what is unused, and only the daemon knows what is");
    Some(())
}

fn compose(arguments: &[Word], call: &mut Call) -> Option<()> {
    let (global, rest) = Options::leading(arguments, COMPOSE_FLAGS)?;
    call.streams(global.values("f env-file"), Read);
    let (command, rest) = rest.split_first()?;
    match command.known()? {
        "ps" | "logs" | "ls" | "top" | "images" | "version" => {
            call.named("docker", &["container"], Read);
        }
        "build" => call.routine("docker compose build"),
        "exec" | "run" => {
            return inside(Options::leading(rest, RUN_FLAGS)?.1.get(1..)?, Vec::new(), call);
        }
        command => {
            let options =
                Options::lenient(rest, "= v|volumes rmi= t|timeout= remove-orphans dry-run");
            if command == "down" && options.is_on("v") && !options.is_on("dry-run") {
                call.lose(LossKind::Volumes, "docker compose down --volumes", None);
                call.perhaps(|call| call.named("docker", &["volume", "*"], Delete));
                call.reports(Report::Docker, Some(String::new()));
            }
            call.opaque_because("acts on services, and only its compose file says which");
        }
    }
    Some(())
}

/// Follows a command that runs in a container.
fn inside(command: &[Word], mounts: Vec<Mount>, call: &mut Call) -> Option<()> {
    call.run(Code::Command(command.to_vec()), Machine::Container(mounts));
    call.opaque_because("runs a command in a container");
    Some(())
}

/// Always opaque: what runs inside is not known.
fn run(arguments: &[Word], starts: bool, call: &mut Call) -> Option<()> {
    let (options, rest) = Options::leading(arguments, RUN_FLAGS)?;
    object(call, "image", rest.first()?, if starts { Execute } else { Read });
    for name in options.values("name") {
        object(call, "container", name, Create);
    }
    call.files(options.values("env-file"), Read);
    // A mount only lets the container use these.
    call.is_certain = false;
    let mut mounts = Vec::new();
    for mount in options.values("v") {
        let Some((source, target)) = mount.known().and_then(|text| text.split_once(':')) else {
            continue;
        };
        let (target, mode) = target.split_once(':').unwrap_or((target, ""));
        let verb = if mode.split(',').any(|flag| flag == "ro") { Read } else { Update };
        let source = Word { text: source.into(), ..mount.clone() };
        let source = if source.is_home || source.text.starts_with(['/', '.']) {
            call.file(&source, verb);
            call.locate(&source)
        } else if source.text.len() > 1 {
            object(call, "volume", &source, verb);
            named_uri("docker", &["volume", &source.text])
        } else {
            None
        };
        if let Some(source) = source.filter(|_| verb == Update) {
            mounts.push(Mount { source, target: resource::normalise(target, "/") });
        }
    }
    inside(&rest[1..], mounts, call)
}

fn object(call: &mut Call, kind: &str, name: &Word, verb: Verb) {
    let Some(name) = name.known().filter(|_| !name.is_glob) else { return call.opaque() };
    let name = if kind == "image" { name.strip_suffix(":latest").unwrap_or(name) } else { name };
    let names: Vec<&str> = [kind].into_iter().chain(name.split('/')).collect();
    call.named("docker", &names, verb);
}
