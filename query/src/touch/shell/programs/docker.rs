//! docker, as `docker://container/NAME`, `docker://image/NAME` and `docker://volume/NAME`.

use deedbook_proto::v1::Verb::{self, Create, Delete, Execute, Read, Update};

use crate::touch::shell::{call::Call, options::Options, word::Word};

const RUN_FLAGS: &str = "d|detach i|interactive t|tty rm init privileged read-only name= \
    v|volume= mount= e|env= env-file= p|publish= w|workdir= u|user= network|net= entrypoint= \
    restart= platform= m|memory= cpus= gpus= l|label= h|hostname= add-host= cap-add= pull=";

pub fn read(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    // The URIs have no place for another daemon.
    if call.scope.is_assigned("DOCKER_HOST") || call.scope.is_assigned("DOCKER_CONTEXT") {
        return None;
    }
    let (first, rest) = arguments.split_first()?;
    let (kind, command, rest) = match first.known()? {
        kind @ ("container" | "image" | "volume" | "network") => {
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
            object(call, kind, Options::leading(rest, RUN_FLAGS)?.1.first()?, Execute);
            return None;
        }
        ("image", "build") => {
            const FLAGS: &str = "t|tag= f|file= build-arg= target= platform= no-cache pull q|quiet";
            let options = Options::parse(rest, FLAGS)?;
            let contexts = options.operands.iter().copied().filter(|path| !path.text.contains(':'));
            call.streams(contexts.chain(options.values("f")), Read);
            for tag in options.values("t") {
                object(call, kind, tag, Create);
            }
            return None;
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
    let options = Options::parse(rest, flags)?;
    for name in options.operands.iter() {
        object(call, kind, name, verb);
    }
    // A push changes a registry, and `rm -v` removes volumes that have no name.
    (command != "push" && !options.has("volumes") && !options.operands.is_empty()).then_some(())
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
    for mount in options.values("v") {
        let Some((source, target)) = mount.known().and_then(|text| text.split_once(':')) else {
            continue;
        };
        let mode = target.split_once(':').map_or("", |(_, mode)| mode);
        let verb = if mode.split(',').any(|flag| flag == "ro") { Read } else { Update };
        let source = Word { text: source.into(), ..mount.clone() };
        if source.is_home || source.text.starts_with(['/', '.']) {
            call.file(&source, verb);
        } else if source.text.len() > 1 {
            object(call, "volume", &source, verb);
        }
    }
    None
}

fn object(call: &mut Call, kind: &str, name: &Word, verb: Verb) {
    let Some(name) = name.known().filter(|_| !name.is_glob) else { return call.opaque() };
    let name = if kind == "image" { name.strip_suffix(":latest").unwrap_or(name) } else { name };
    let names: Vec<&str> = [kind].into_iter().chain(name.split('/')).collect();
    call.named("docker", &names, verb);
}
