//! A tool call, whichever agent made it: its class, its command and the resources that it names.

use std::path::Path;

use deedbook_proto::v1::{Details, Resource, Step, Verb};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    event::{self, MARKER_GROWTH, Place, TEXT_BYTES_MAX},
    fetches,
    json::{blocks, first, plain, text, unquoted},
    name::{
        self, Name,
        Piece::{Id, Words},
        Scheme,
    },
    patch,
    tools::{Tool, Tools},
};

const PATH_FIELDS: [&str; 6] =
    ["file_path", "notebook_path", "path", "filePath", "absolute_path", "target_file"];
/// Tools that run code and are no plain shell, each with the argument that holds the code.
const CODE_RUNNERS: [(&str, &str); 2] = [("Monitor", "command"), ("execute_code", "code")];
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "pwsh"];

/// How far a call's id can be relied on to name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Naming {
    /// A random id names the call anywhere. Any other, such as `call_0`, may come again.
    #[default]
    ByLook,
    /// The same id with the same input is always a copy, in whichever run.
    NeverReused,
    /// The source has a surer name for the call.
    Given(Name),
}

/// How one source's account of a call stands to those that other sources may give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Account {
    /// No other source tells of the call.
    #[default]
    Only,
    /// It replaces the account in the host's telemetry.
    Full,
    /// The same, from a Codex hook that could not learn in which folder the command runs.
    FolderGuessed,
    /// The same, and it replaces such a guess if that was wrong.
    FolderKnown,
    /// From a host's telemetry, which knows no folder and little output. The name is that of the
    /// full account.
    Telemetry(Name),
    /// From a stream, which lacks the id that the other sources give the call.
    Stream,
}

/// The source of a call, for an agent of whose sources some lack the call's id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Teller {
    /// A rollout, a hook or a log record.
    Codex,
    /// A stream. Other sources tell of a turn from its start, so they lack a call if they lack the
    /// shell command before it. `prefix` stands for all that the stream says up to the call, which is
    /// the same in each copy of it, and `result` is a digest of that up to the call's end. Once its turn has ended, `in_open_turn` is the name that the call
    /// had in this file until then.
    CodexStream {
        previous: Option<Name>,
        prefix: Name,
        result: Option<String>,
        in_open_turn: Option<Name>,
        /// Whether its turn ends with a count of tokens, as one that fails or breaks off does not.
        is_counted: bool,
    },
    /// A transcript, or a hook or a log record that has found the call's id.
    Gemini,
    /// A hook that has not.
    GeminiHook,
    /// A log record that has not. `batch` is the id of the span of the calls that ran together.
    GeminiLog { batch: String },
    /// A span, which has the id, and seldom the input.
    GeminiSpan { batch: String },
}

/// The script that made a call, where an agent's model writes scripts that call its tools.
#[derive(Clone, Debug)]
pub(super) struct Caller {
    /// What the script is called. The first release stored it as one action under this name.
    pub name: Name,
    pub text: String,
    /// What the model gave as its reason for the script.
    pub rationale: String,
    /// The call's name by its place in the script, if the script's text shows it.
    pub place: Option<Name>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Call {
    pub id: String,
    pub naming: Naming,
    pub tool: String,
    pub class: &'static str,
    pub script: String,
    pub argv: Vec<String>,
    /// Without the command, if there is one.
    pub arguments: Value,
    /// If the call names a folder of its own.
    pub cwd: String,
    pub note: String,
    pub resources: Vec<(String, Verb)>,
    pub labels: Vec<(&'static str, String)>,
    pub account: Account,
    /// The names under which a source that knows less of the call stores an account that is as good.
    pub twins: Vec<Name>,
    /// Events that each stand for all of the call's records.
    pub superseded_by: Vec<Name>,
    pub teller: Option<Teller>,
    pub caller: Option<Caller>,
    /// The person ran it in the agent's session.
    pub is_persons: bool,
    /// The mark of its command, if an MCP client or server told of it, and not its caller.
    pub relay_mark: Option<&'static str>,
    /// Stands for the call in its name, where reading the arguments would change that name.
    pub fixed_gist: Option<String>,
}

fn class_of(tool: &str, input: &Value) -> &'static str {
    match &tool.to_ascii_lowercase()[..] {
        "bash" | "powershell" | "shell" | "shell_command" | "local_shell" | "container.exec"
        | "exec_command" | "terminal" | "execute_bash" | "bash_command" | "run_shell_command"
        | "run_in_terminal" | "run_terminal_cmd" | "execute_command" => "shell",
        "read" | "notebookread" | "read_file" | "get_file" | "view_image" => "read",
        "glob" | "grep" | "ls" | "search_files" | "grep_files" | "list_dir" | "list_directory" => {
            "search"
        }
        "str_replace_editor" | "str_replace_based_edit_tool" | "file_editor" => {
            if input["command"] == "view" { "read" } else { "edit" }
        }
        "write"
        | "edit"
        | "multiedit"
        | "notebookedit"
        | "write_file"
        | "edit_file"
        | "create_file"
        | "replace_string_in_file"
        | "patch"
        | "apply_patch"
        | "applypatch" => "edit",
        "webfetch" | "websearch" | "web_fetch" | "web_search" | "web_extract" | "browser"
        | "browser_navigate" => "web",
        "task" | "agent" | "spawn_agent" | "delegate_task" | "delegate" => "subagent",
        tool if tool.starts_with("mcp_") => "mcp",
        _ => "tool",
    }
}

fn is_shell(program: &str) -> bool {
    SHELLS.contains(&program.rsplit('/').next().unwrap_or_default())
}

/// Model providers' ids hold a long random part. Local models often count from 0 in each response,
/// perhaps after the tool's name, as in `functions.getCurrentWeather:0`.
fn looks_random(id: &str) -> bool {
    let id = &*name::with_fingerprint(id, |both| Scheme::Current.fingerprint_in(both).to_owned());
    let is_jumble = |part: &str| {
        let unlike_words = part.bytes().filter(|byte| !byte.is_ascii_lowercase()).count();
        part.len() >= 16 && unlike_words >= 5 && part.bytes().unique().nth(5).is_some()
    };
    let is_uuid = id.len() >= 36 && id.matches('-').count() >= 4;
    is_uuid || id.split(|c: char| !c.is_ascii_alphanumeric()).any(is_jumble)
}

impl Call {
    /// Reads a call. Tools that many agents share are known by name, and `input` may be JSON inside
    /// a string.
    pub fn new(id: &str, tool: &str, input: &Value) -> Self {
        let input = unquoted(input);
        Self::of_class(id, tool, class_of(tool, &input), &input)
    }

    /// The same for a tool whose class the caller knows.
    pub fn of_class(id: &str, tool: &str, class: &'static str, input: &Value) -> Self {
        let arguments = unquoted(input).into_owned();
        let mut call = Self {
            id: id.to_owned(),
            tool: tool.to_owned(),
            class,
            note: first(&arguments, &["description", "query", "subject"]).to_owned(),
            arguments,
            ..Self::default()
        };
        let path = first(&call.arguments, &PATH_FIELDS).to_owned();
        match call.class {
            "shell" => call.take_command(),
            "read" => call.names(&path, Verb::Read),
            "search" => {
                let folder = if path.is_empty() { "." } else { &path };
                call.note = format!("{} in {folder}", text(&call.arguments, "pattern"));
                call.names(folder, Verb::Read);
            }
            "edit" if path.is_empty() => {
                let inner = first(&call.arguments, &["patch", "input", "command"]);
                let patch = call.arguments.as_str().unwrap_or(inner).to_owned();
                call.take_patch(&patch);
            }
            "edit" if call.arguments["command"] == "create" || tool == "create_file" => {
                call.names(&path, Verb::Create)
            }
            "edit" => call.names(&path, Verb::Update),
            "web" => {
                let urls = blocks(&call.arguments["urls"]).iter().chain([&call.arguments["url"]]);
                let urls = urls.filter_map(Value::as_str).filter(|url| !url.is_empty());
                let verb =
                    |url: &str| if url.starts_with("file:") { Verb::Read } else { Verb::Connect };
                call.resources = urls.map(|url| (url.to_owned(), verb(url))).collect();
            }
            _ => {}
        }
        if let Some((_, argument)) = CODE_RUNNERS.iter().find(|(name, _)| *name == tool) {
            call.runs(argument);
        }
        // Whoever starts an import, a hook or a proxy is told if the settings cannot be read.
        if let Some(settings) = Tools::of_process().ok().and_then(|tools| tools.find(tool)) {
            call.apply(settings);
        }
        call
    }

    fn apply(&mut self, settings: &Tool) {
        let named = settings.resources(&self.arguments);
        if !named.is_empty() {
            self.resources = named;
        }
        if let Some(argument) = &settings.cwd {
            self.cwd = text(&self.arguments, argument).to_owned();
        }
        if let Some(argument) = &settings.command {
            self.runs(argument);
        }
    }

    /// Makes it a shell call, if it has this argument, which holds its command.
    pub fn runs(&mut self, argument: &str) {
        if self.arguments[argument].is_null() {
            return;
        }
        self.fixed_gist = Some(self.gist());
        self.class = "shell";
        self.take_argument(&[argument]);
    }

    /// Moves the command out of the first of these arguments that the call has.
    fn take_argument(&mut self, names: &[&str]) {
        let arguments = self.arguments.as_object_mut();
        match arguments.and_then(|all| names.iter().find_map(|name| all.shift_remove(*name))) {
            Some(Value::Array(argv)) => self.argv = argv.iter().map(plain).collect(),
            Some(script) => self.script = plain(&script),
            None => {}
        }
    }

    /// Adds a resource that the call acts on.
    pub fn names(&mut self, resource: &str, verb: Verb) {
        if !resource.is_empty() {
            self.resources.push((resource.to_owned(), verb));
        }
    }

    fn take_command(&mut self) {
        self.cwd = first(&self.arguments, &["workdir", "cwd", "working_directory"]).to_owned();
        self.take_argument(&["command", "cmd", "keystrokes"]);
        let command = self.command();
        let patch = match &self.argv[..] {
            [program, patch] if patch::PATCHERS.contains(&&program[..]) => Some(patch.clone()),
            _ => patch::alone_in(&command).map(String::from),
        };
        if let Some(patch) = patch.filter(|patch| patch.trim_start().starts_with(patch::START)) {
            self.take_patch(&patch);
        }
    }

    fn take_patch(&mut self, patch: &str) {
        self.resources = patch::files(patch);
        if !self.resources.is_empty() {
            self.class = "edit";
            self.script = String::new();
            self.argv = Vec::new();
            self.arguments = json!({ "patch": patch.trim() });
        }
    }

    /// Whether its result tells the agent something about the world.
    pub fn informs(&self) -> bool {
        matches!(self.class, "read" | "search" | "web" | "subagent" | "mcp" | "shell")
    }

    /// Where its result comes from, if that is a place that anybody may write.
    pub fn untrusted_source(&self) -> Option<String> {
        let is_mcp = self.class == "mcp"
            || self.tool.starts_with("mcp_")
            || self.tool.to_ascii_lowercase().replace('_', "").contains("mcpresource");
        let is_browser = self.tool.starts_with("browser_");
        match (self.class, &self.resources[..]) {
            ("web", [(url, _)]) => Some(url.clone()),
            ("shell", _) => fetches::fetched_by(&self.tool, &self.command()),
            (class, _) => (class == "web" || is_mcp || is_browser).then(|| self.tool.clone()),
        }
    }

    /// The command as one text, without a shell that only runs it.
    pub fn command(&self) -> String {
        match &self.argv[..] {
            [] => self.script.clone(),
            [shell, flag, script] if is_shell(shell) && flag.starts_with('-') => script.clone(),
            argv => argv.join(" "),
        }
    }

    /// Makes a script of an argument vector that only hands one to a POSIX shell.
    pub fn unwrap_shell(&mut self) {
        if let [shell, flag, _] = &self.argv[..]
            && is_shell(shell)
            && matches!(&flag[..], "-c" | "-lc")
            && !shell.ends_with("pwsh")
        {
            self.script = self.command();
            self.argv.clear();
        }
    }

    /// What the call does, spelled alike by a hook and by a transcript.
    pub fn gist(&self) -> String {
        if let Some(gist) = &self.fixed_gist {
            return gist.clone();
        }
        let command = self.command();
        if !command.is_empty() {
            return command;
        }
        let mut arguments = self.arguments.clone();
        arguments.sort_all_objects();
        arguments.to_string()
    }

    /// Whether the same id and input may stand for another call later in the run.
    pub fn may_recur(&self) -> bool {
        self.naming == Naming::ByLook && !looks_random(&self.id)
    }

    /// Forks and replays repeat a call in other runs, so the run is left out wherever it can be.
    pub fn source(&self, at: &Place) -> Name {
        match self.naming {
            Naming::Given(source) => source,
            _ if looks_random(&self.id) => Name::of_ids(&[at.format, &at.agent, "call", &self.id]),
            Naming::NeverReused => {
                let ids = [at.format, &at.agent, "call", &self.id, &self.tool].map(Id);
                Name::of(&[&ids[..], &[Words(&self.gist())]].concat())
            }
            Naming::ByLook => at.name(&[Id("call"), Id(&self.id), Words(&self.gist())]),
        }
    }

    /// Lets a file whose header is damaged, and which so has to guess its run, name the call as that
    /// file will once it is mended.
    pub fn name_in_file(&mut self, at: &Place, is_run_known: bool) {
        let ids = [at.format, &at.agent, "call of no run", &self.id, &at.time.to_string()];
        let name = Name::of(&[&ids.map(Id)[..], &[Words(&self.gist())]].concat());
        if is_run_known {
            self.twins.push(name);
        } else {
            self.twins.push(self.source(at));
            self.naming = Naming::Given(name);
        }
    }

    /// Names it as the telemetry of `host` tells of it, which a hook or a transcript may also do.
    pub fn name_as_telemetry(&mut self, host: &'static str, at: &Place) {
        self.account = Account::Telemetry(self.source(&Place { format: host, ..at.clone() }));
        self.naming = Naming::Given(at.digest(&["call", &self.id]));
    }

    /// The folder in which it runs.
    pub fn folder(&self, at: &Place) -> String {
        if self.cwd.is_empty() {
            return at.cwd.clone();
        }
        // A transcript from Windows may be read on another system.
        if matches!(self.cwd.as_bytes(), [_, b':', b'/' | b'\\', ..]) {
            return self.cwd.clone();
        }
        Path::new(&at.cwd).join(&self.cwd).to_string_lossy().into_owned()
    }

    /// The step, and details that hold all else about the call.
    pub fn describe(&self, at: &Place) -> (Step, Details) {
        let mut details = Details::default();
        let mut step = Step {
            tool: event::name(&mut details, "tool", &self.tool),
            cwd: event::name(&mut details, "cwd", &self.folder(at)),
            script: event::text(&mut details, "script", &self.script),
            ..Step::default()
        };
        if !self.arguments.is_null() {
            step.arguments = event::text(&mut details, "arguments", &self.arguments.to_string());
        }
        if self.argv.iter().map(|word| word.len() + 4).sum::<usize>()
            <= TEXT_BYTES_MAX / MARKER_GROWTH
        {
            step.argv.clone_from(&self.argv);
        } else {
            step.script = event::text(&mut details, "script", &self.command());
        }
        details.note = event::name(&mut details, "note", self.note.trim());
        let mut room = TEXT_BYTES_MAX;
        for (name, verb) in self.resources.iter().unique() {
            let Some(left) = room.checked_sub(name.len().min(4 << 10) + 8) else {
                let all = self.resources.iter().map(|(name, _)| name).join("\n");
                event::note_cut(&mut details, "resources", &deedbook_sdk::redact::text(&all));
                break;
            };
            let uri = event::name(&mut details, "resource", name);
            details.resources.push(Resource { uri, verb: (*verb).into() });
            details.cwd.clone_from(&step.cwd);
            room = left;
        }
        event::label(&mut details, &at.policy);
        event::label(&mut details, &self.labels);
        (step, details)
    }
}
