//! The user's settings that say which argument of a tool is a resource, and which a command.

use std::{collections::BTreeMap, env, path::PathBuf, sync::OnceLock};

use deedbook_proto::{
    error::{Error, Result},
    v1::{Details, Resource, Step, Verb},
};
use deedbook_sdk::input;
use serde::Deserialize;
use serde_json::Value;

use super::json::{blocks, plain, text};

const FILE_BYTES_MAX: u64 = 1 << 20;
/// A call whose command or resources take more than this stays opaque to the proxy.
const DESCRIPTION_BYTES_MAX: usize = 64 << 10;

/// What the user says of each tool, by its name.
#[derive(Default, Deserialize)]
pub struct Tools(BTreeMap<String, Tool>);

/// The names of a tool's arguments, by what they stand for.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Tool {
    read: Arguments,
    create: Arguments,
    update: Arguments,
    delete: Arguments,
    execute: Arguments,
    connect: Arguments,
    pub command: Option<String>,
    pub cwd: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(untagged, expecting = "an argument's name, or a list of names")]
enum Arguments {
    One(String),
    Several(Vec<String>),
    #[default]
    #[serde(skip)]
    None,
}

impl Tools {
    /// Reads, once, the file that `DEEDBOOK_TOOLS` names, or else the user's `deedbook/tools.toml`.
    pub fn of_process() -> Result<&'static Self> {
        static TOOLS: OnceLock<Result<Tools>> = OnceLock::new();
        TOOLS.get_or_init(Self::load).as_ref().map_err(Error::clone)
    }

    fn load() -> Result<Self> {
        let named = env::var_os("DEEDBOOK_TOOLS").filter(|path| !path.is_empty());
        let usual = || Some(dirs::config_dir()?.join("deedbook/tools.toml"));
        let Some(path) = named.map(PathBuf::from).or_else(|| usual().filter(|path| path.exists()))
        else {
            return Ok(Self::default());
        };
        let text = input::read_text(&path, FILE_BYTES_MAX)?;
        toml::from_str(&text).map_err(|error| Error::invalid_from(error).at(path.display()))
    }

    /// Adds to an MCP call's record what the settings say that its arguments are.
    pub(crate) fn describe(&self, arguments: &Value, step: &mut Step, details: &mut Details) {
        let Some(tool) = self.find(&step.tool) else { return };
        let argument = |name: &Option<String>| name.as_ref().map_or("", |it| text(arguments, it));
        let resources = tool.resources(arguments);
        let texts = [argument(&tool.command), argument(&tool.cwd)];
        let names = resources.iter().map(|(name, _)| &name[..]);
        if names.chain(texts).map(|text| text.len() + 8).sum::<usize>() > DESCRIPTION_BYTES_MAX {
            return;
        }
        [step.script, step.cwd] = texts.map(String::from);
        let resource = |(uri, verb): (String, Verb)| Resource { uri, verb: verb.into() };
        details.resources.extend(resources.into_iter().map(resource));
    }

    /// Finds a tool by its whole name, or by what follows its MCP server's.
    pub(super) fn find(&self, name: &str) -> Option<&Tool> {
        let own_name = || Some(name.strip_prefix("mcp__")?.split_once("__")?.1);
        self.0.get(name).or_else(|| self.0.get(own_name()?))
    }
}

impl Tool {
    /// The resources that a call's arguments name. An argument may hold one, or a list.
    pub fn resources(&self, arguments: &Value) -> Vec<(String, Verb)> {
        let by_verb = [
            (&self.read, Verb::Read),
            (&self.create, Verb::Create),
            (&self.update, Verb::Update),
            (&self.delete, Verb::Delete),
            (&self.execute, Verb::Execute),
            (&self.connect, Verb::Connect),
        ];
        let mut resources = Vec::new();
        for (names, verb) in by_verb {
            for value in names.as_slice().iter().map(|name| &arguments[name]) {
                let values =
                    if value.is_array() { blocks(value) } else { std::slice::from_ref(value) };
                resources.extend(values.iter().map(|value| (plain(value), verb)));
            }
        }
        resources.retain(|(name, _)| !name.is_empty());
        resources
    }
}

impl Arguments {
    fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
            Self::None => &[],
        }
    }
}
