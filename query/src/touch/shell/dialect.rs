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
            // Codex and Gemini CLI give these to the system's own shell.
            "shell_command" | "exec_command" | "run_shell_command" if is_for_windows(step) => {
                Self::PowerShell
            }
            "cmd" => Self::Cmd,
            "execute_code" | "python" => Self::Python,
            "js" | "js_repl" | "node" => Self::JavaScript,
            _ => Self::Bash,
        }
    }
}

/// Whether a step starts on a Windows drive, and shows no sign that its shell was set to bash.
fn is_for_windows(step: &Step) -> bool {
    let has_drive = matches!(step.cwd.trim_start_matches('/').as_bytes(), [_, b':', ..]);
    has_drive && !["rm -rf", "/dev/null", "<<"].iter().any(|sign| step.script.contains(sign))
}
