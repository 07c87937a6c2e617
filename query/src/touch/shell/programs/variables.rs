//! Environment variables that change what a program does.

use crate::touch::shell::{
    call::Call,
    word::{fits, is_among},
};

/// With one of these, any name may run other code.
const FOR_ALL: &str = "PATH LD_* DYLD_* BASH_ENV ENV SHELLOPTS GLOBIGNORE";

/// Programs, and the variables that make them do more than their arguments say, or do it elsewhere.
const BY_PROGRAM: &[(&str, &str)] = &[
    ("git", "GIT_* EDITOR VISUAL PAGER SSH_ASKPASS HOME XDG_CONFIG_HOME"),
    ("gh", "GH_HOST GH_REPO GH_CONFIG_DIR GH_PAGER GH_EDITOR GH_BROWSER PAGER EDITOR GIT_*"),
    ("tar", "TAR_OPTIONS TAPE GZIP XZ_OPT"),
    ("gzip gunzip", "GZIP"),
    ("zip unzip", "ZIPOPT UNZIP UNZIPOPT"),
    ("cp mv ln", "VERSION_CONTROL SIMPLE_BACKUP_SUFFIX POSIXLY_CORRECT"),
    ("rm mkdir touch sed", "POSIXLY_CORRECT"),
    ("grep egrep fgrep rg", "GREP_OPTIONS RIPGREP_CONFIG_PATH"),
    ("curl wget", "CURL_HOME WGETRC SSLKEYLOGFILE HOME *_proxy *_PROXY"),
    ("rsync", "RSYNC_RSH RSYNC_CONNECT_PROG RSYNC_PARTIAL_DIR"),
    ("psql dropdb createdb", "PGOPTIONS PGSERVICE PGSERVICEFILE PSQLRC PSQL_PAGER PAGER"),
    ("mysql mariadb mysqladmin", "MYSQL_HOME MYSQL_GROUP_SUFFIX MYSQL_UNIX_PORT"),
    ("kubectl helm", "KUBECONFIG KUBE_EDITOR KUBECTL_* HELM_*"),
    ("docker podman docker-compose", "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG CONTAINER_HOST"),
    ("terraform tofu", "TF_CLI_ARGS* TF_LOG_PATH"),
    ("aws", "AWS_ENDPOINT_URL* AWS_CONFIG_FILE"),
    ("python python3", "PYTHONPATH PYTHONSTARTUP PYTHONHOME"),
    ("node", "NODE_OPTIONS NODE_PATH"),
];

/// These fit a pattern above, and change nothing that a reading lists.
const HARMLESS: &str = "GIT_AUTHOR_* GIT_COMMITTER_* GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS \
    GIT_MERGE_AUTOEDIT GIT_CONFIG_NOSYSTEM no_proxy NO_PROXY";

/// Makes the reading opaque if the script has set a variable that changes the program.
pub fn check_variables(call: &mut Call) {
    let is_in = |name: &str, patterns: &str| patterns.split(' ').any(|it| fits(name, it));
    let is_switched_off = |name: &str| {
        let names_program = name.ends_with("PAGER") || name.ends_with("EDITOR");
        let value = call.scope.variable(name);
        names_program && matches!(value.known(), Some("" | "cat" | "true" | ":"))
    };
    let changes = |name: &&str| {
        let mut own = BY_PROGRAM.iter().filter(|(programs, _)| is_among(call.program, programs));
        // `ENV=prod` is common, and only a file's name means something to a shell.
        let is_stage = *name == "ENV" && !call.scope.variable(name).text.contains(['/', '.']);
        (is_in(name, FOR_ALL) || own.any(|(_, patterns)| is_in(name, patterns)))
            && !is_in(name, HARMLESS)
            && !is_switched_off(name)
            && !is_stage
    };
    let reason = call.scope.assigned().find(changes).map(|name| format!("is changed by `{name}`"));
    if let Some(reason) = reason {
        call.opaque_because(&reason);
    }
}
