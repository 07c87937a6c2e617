//! A tool call, whichever agent made it: its class, its command and the resources that it names.

use deedbook_proto::v1::{Details, Resource, Step, Verb};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    event::{self, MARKER_GROWTH, Place, TEXT_BYTES_MAX},
    json::{blocks, first, plain, text, unquoted},
    name::{
        self, Name,
        Piece::{Id, Words},
        Scheme,
    },
};

const PATH_FIELDS: [&str; 6] =
    ["file_path", "notebook_path", "path", "filePath", "absolute_path", "target_file"];
const PATCH_START: &str = "*** Begin Patch";
const PATCHERS: [&str; 2] = ["apply_patch", "applypatch"];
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

/// The files that a patch in the `*** Begin Patch` form names.
pub(super) fn patched_files(patch: &str) -> Vec<(String, Verb)> {
    let mut files: Vec<(String, Verb)> = Vec::new();
    for (what, path) in patch.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once(':'))
    {
        let verb = match what {
            "Add File" | "Move to" => Verb::Create,
            "Update File" => Verb::Update,
            "Delete File" => Verb::Delete,
            _ => continue,
        };
        if let ("Move to", Some((_, moved))) = (what, files.last_mut()) {
            *moved = Verb::Delete;
        }
        files.push((path.trim().to_owned(), verb));
    }
    files
}

/// The text that a script gives to `apply_patch`, if it can run nothing else. An edit keeps only its
/// patch, so any other script must stay a command.
fn lone_patch(script: &str) -> Option<&str> {
    let given =
        PATCHERS.iter().find_map(|name| script.trim().strip_prefix(name))?.trim_start_matches(' ');
    let is_inert = |text: &&str| !text.contains("$(") && !text.contains('`');
    let Some(document) = given.strip_prefix("<<") else {
        let inside =
            |quote| given.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.contains(quote));
        return inside('\'').or(inside('"').filter(is_inert));
    };
    let (opening, rest) = document.split_once('\n')?;
    let opening = opening.trim();
    let (text, last) = rest.rsplit_once('\n')?;
    let end = opening.trim_matches(['\'', '"']);
    let is_word = end.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let ends_last = last == end && text.lines().all(|line| line != end);
    Some(text).filter(|text| is_word && ends_last && (end != opening || is_inert(text)))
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
        let arguments = unquoted(input).into_owned();
        let mut call = Self {
            id: id.to_owned(),
            tool: tool.to_owned(),
            class: class_of(tool, &arguments),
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
                call.resources = urls.map(|url| (url.to_owned(), Verb::Connect)).collect();
            }
            _ => {}
        }
        call
    }

    /// Adds a resource that the call acts on.
    pub fn names(&mut self, resource: &str, verb: Verb) {
        if !resource.is_empty() {
            self.resources.push((resource.to_owned(), verb));
        }
    }

    fn take_command(&mut self) {
        self.cwd = first(&self.arguments, &["workdir", "cwd", "working_directory"]).to_owned();
        let command = self.arguments.as_object_mut().and_then(|arguments| {
            ["command", "cmd", "keystrokes"].iter().find_map(|field| arguments.shift_remove(*field))
        });
        match command {
            Some(Value::Array(argv)) => self.argv = argv.iter().map(plain).collect(),
            Some(script) => self.script = plain(&script),
            None => {}
        }
        let command = self.command();
        let patch = match &self.argv[..] {
            [program, patch] if PATCHERS.contains(&&program[..]) => Some(patch.clone()),
            _ => lone_patch(&command).map(String::from),
        };
        if let Some(patch) = patch.filter(|patch| patch.trim_start().starts_with(PATCH_START)) {
            self.take_patch(&patch);
        }
    }

    fn take_patch(&mut self, patch: &str) {
        self.resources = patched_files(patch);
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

    /// The command as one text, without a shell that only runs it.
    fn command(&self) -> String {
        match &self.argv[..] {
            [] => self.script.clone(),
            [shell, flag, script] if is_shell(shell) && flag.starts_with('-') => script.clone(),
            argv => argv.join(" "),
        }
    }

    /// What the call does, spelled alike by a hook and by a transcript.
    fn gist(&self) -> String {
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

    /// The step, and details that hold all else about the call.
    pub fn describe(&self, at: &Place) -> (Step, Details) {
        let mut details = Details::default();
        let cwd = std::path::Path::new(&at.cwd).join(&self.cwd);
        let cwd = if self.cwd.is_empty() { (&at.cwd).into() } else { cwd.to_string_lossy() };
        let mut step = Step {
            tool: event::name(&mut details, "tool", &self.tool),
            cwd: event::name(&mut details, "cwd", &cwd),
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
