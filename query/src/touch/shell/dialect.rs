//! The languages in which a command can be written.

use deedbook_proto::v1::Step;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Bash,
    PowerShell,
    Cmd,
    Python,
    JavaScript,
}

impl Dialect {
    /// The language of a step's script, which the name of its tool gives.
    pub fn of(step: &Step) -> Self {
        match step.tool.to_ascii_lowercase().as_str() {
            "powershell" | "pwsh" => Self::PowerShell,
            "cmd" => Self::Cmd,
            "execute_code" | "python" => Self::Python,
            "js" | "js_repl" | "node" => Self::JavaScript,
            _ => Self::Bash,
        }
    }
}
