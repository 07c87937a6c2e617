//! `hook install`, `status` and `uninstall`, in a home folder of its own.

use std::{
    fs,
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{column, hooks::event};
use crate::support::{assert_has, eventually, home::Home};

const CLAUDE: &str = ".claude/settings.json";
const HERMES: &str = ".hermes/config.yaml";

fn text(home: &Home, name: &str) -> String {
    fs::read_to_string(home.path(name)).unwrap()
}

pub fn settings(home: &Home, name: &str) -> Value {
    serde_norway::from_str(&text(home, name)).unwrap()
}

#[test]
fn the_installed_line_works_from_any_folder_and_environment() {
    let home = Home::empty();
    home.run("hook install").exits(1).says("claude-code, codex, gemini, hermes, opencode");
    home.ok("hook install codex --dir \"it's mine\"").says(".codex/hooks.json");
    let installed = settings(&home, ".codex/hooks.json");
    let line = installed["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", line])
        .current_dir(home.path(".codex"))
        .env_clear()
        .env("HOME", home.path(""));
    let mut hook = shell.stdin(Stdio::piped()).spawn().unwrap();
    let call = event("PreToolUse", "c1", json!({})).to_string();
    hook.stdin.take().unwrap().write_all(call.as_bytes()).unwrap();
    assert!(hook.wait().unwrap().success());
    assert_eq!(column(&home.rows("actions --dir \"it's mine\""), "ref"), ["codex/s/c1"]);

    home.write(HERMES, "");
    assert_eq!(column(&home.rows("hook install"), "host"), ["codex", "hermes"]);
}

#[test]
fn other_settings_their_order_the_link_and_the_mode_stay() {
    let home = Home::empty();
    let theirs = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]});
    let old = json!({"model": "é", "hooks": {"PreToolUse": [theirs], "Notification": []}, "env": {"A": 1.5}});
    home.write("dotfiles/claude", serde_json::to_string_pretty(&old).unwrap().replace("  ", "\t"));
    fs::set_permissions(home.path("dotfiles/claude"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(home.path(".claude")).unwrap();
    symlink("../dotfiles/claude", home.path(CLAUDE)).unwrap();

    assert_eq!(home.rows("hook install claude-code")[0]["changed"], true);
    let first = text(&home, CLAUDE);
    assert_eq!(home.rows("hook install claude-code")[0]["changed"], false);
    home.ok("hook install claude-code --dir elsewhere");
    assert_eq!(text(&home, CLAUDE), first.replace("/ledger", "/elsewhere"));
    assert!(
        first.starts_with("{\n\t\"model\": \"é\",\n\t\"hooks\"") && home.path(CLAUDE).is_symlink()
    );
    assert_eq!(home.path(CLAUDE).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    let new: Value = serde_json::from_str(&first).unwrap();
    assert_eq!([&new["env"], &new["hooks"]["PreToolUse"][0]], [&old["env"], &theirs]);
    assert_has(&new["hooks"]["PreToolUse"][1]["hooks"][0]["command"], "hook claude-code --dir /");
}

#[test]
fn yaml_keeps_every_line_that_it_had() {
    let home = Home::empty();
    for hooks in [
        "",
        "hooks:\n",
        "hooks:\n  # lint first\n  pre_tool_call:\n    - command: lint  # ours\n      timeout: 5\n",
        "hooks:\n  pre_tool_call:\n  - command: lint\n  post_tool_call:\n  on_session_start:\n  - command: hi\n",
        "hooks:\n    on_session_start:\n        - command: hi\n\n# Agents\n",
    ] {
        let old = format!("# Hermes\nmodel: m  # the best\n\n{hooks}agent:\n  turns: 9\n");
        home.write(HERMES, &old);
        home.ok("hook install hermes --dir first");
        home.ok("hook install hermes --dir 'the #2: ledger'");
        let (new, said) = (text(&home, HERMES), settings(&home, HERMES));
        let mut kept = new.lines();
        assert!(old.lines().all(|line| kept.any(|it| it.starts_with(line))), "{new}");
        assert_eq!(new.matches("hook hermes").count(), 6, "{new}");
        assert_has(
            said["hooks"]["pre_tool_call"].as_array().unwrap().last().unwrap(),
            "the #2: ledger",
        );
        assert_eq!(said["agent"], json!({"turns": 9}));

        home.ok("hook uninstall hermes");
        let left = text(&home, HERMES);
        let is_theirs =
            |line: &&str| ["#", "command", "timeout"].iter().any(|it| line.contains(it));
        assert!(old.lines().filter(is_theirs).all(|line| left.contains(line)), "{left}");
        assert!(!left.contains("deedbook") && left.contains("turns: 9"), "{left}");
    }
    for hooks in [
        "hooks: {}\n",
        "hooks:\n  pre_tool_call: []\n",
        "hooks: {pre_tool_call: [{command: lint}]}\n",
    ] {
        home.write(HERMES, format!("{hooks}# last\n"));
        home.ok("hook install hermes");
        assert!(text(&home, HERMES).contains("# last\n"));
        assert_has(&settings(&home, HERMES)["hooks"]["pre_tool_call"], "hook hermes");
    }
}

#[test]
fn settings_read_however_they_were_saved_and_bad_ones_are_left_alone() {
    let home = Home::empty();
    let windows = "\u{feff}{\r\n  \"model\": \"m\"\r\n}\r\n";
    for saved in [windows.into(), Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))]
    {
        home.write(CLAUDE, saved);
        home.ok("hook install claude-code");
        assert_eq!(settings(&home, CLAUDE)["model"], "m");
    }
    for (name, host, bad, cause) in [
        (CLAUDE, "claude-code", "{\n\"a\": 1,\n}", "line 3"),
        (CLAUDE, "claude-code", "[]", "by name"),
        (CLAUDE, "claude-code", r#"{"hooks": {"Stop": "x"}}"#, "`Stop`"),
        (HERMES, "hermes", "a: [\n", "YAML"),
        (HERMES, "hermes", "hooks: 3\n", "`hooks`"),
    ] {
        home.write(name, bad);
        home.run(&format!("hook install {host}")).exits(1).says(name).says(cause);
        assert_eq!(text(&home, name), bad);
    }
}

/// The command line that Claude Code would run at an event.
fn line_at(home: &Home, event: &str) -> String {
    settings(home, CLAUDE)["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap().to_owned()
}

#[test]
fn nothing_is_installed_unless_a_call_would_be_recorded() {
    let home = Home::with_keys(&["importer", "agent"]);
    home.ok("key new narrow --role importer --agent codex --out narrow");
    home.ok("key new old --role importer --expires 2020-01-01 --out old");
    home.ok("key new gone --role importer --out gone");
    home.ok("key revoke gone");
    home.ok("init --dir other");
    home.ok("key new foreign --role importer --out foreign --dir other");
    let server = home.serve("");
    let install = format!("hook install claude-code --server {}", server.url);
    for (key, cause) in [
        ("agent", "wrong role"),
        ("narrow", "claude-code"),
        ("old", "expired"),
        ("gone", "revoked"),
        ("foreign", "key"),
    ] {
        home.run(&format!("{install} --key {key}"))
            .exits(1)
            .says("nothing was changed")
            .says(cause);
    }
    server.stop();
    home.write("file", "");
    home.run("hook install claude-code --dir file").exits(1);
    assert!(!home.path(CLAUDE).exists());

    // A first hook keeps its events for a server that is down, and replaces no other.
    home.run(&format!("{install} --key importer")).exits(1).says("does not work yet");
    home.run("hook status").exits(1).says("NOT RECORDING");
    home.ok("hook install --dir other");
    home.run(&format!("{install} --key importer")).exits(1).says("nothing was changed");
    home.ok("hook status");
    home.ok(&format!("{install} --key importer --force"));
    home.run("hook status").exits(1).says("NOT RECORDING");
}

#[test]
fn an_install_keeps_what_the_earlier_one_said_unless_it_is_told_otherwise() {
    let home = Home::with_keys(&["importer"]);
    let server = home.serve("");
    let flags = "--key importer --environment dev --person ada --enforce --wait 2m";
    home.ok(&format!("hook install claude-code --server {} {flags}", server.url));
    let first = text(&home, CLAUDE);
    for again in ["hook install", "hook install claude-code --enforce"] {
        home.ok(again).says(&server.url).says("enforces");
        assert_eq!(text(&home, CLAUDE), first);
    }
    home.ok("hook install --environment prod");
    assert_eq!(text(&home, CLAUDE), first.replace("=dev", "=prod"));
    home.ok("hook install --dir mine --no-enforce");
    let line = line_at(&home, "PreToolUse");
    home.write(CLAUDE, text(&home, CLAUDE).replace("--dir ", "--dir $HOME"));
    home.run("hook install").exits(1).says("a shell expands");
    assert!(line.ends_with("/mine '--environment=prod' '--person=ada'"), "{line}");
}

#[test]
fn a_hook_survives_an_upgrade_behind_a_link() {
    let home = Home::empty();
    for version in ["1", "2"] {
        fs::create_dir(home.path(version)).unwrap();
        symlink(env!("CARGO_BIN_EXE_deedbook"), home.path(version).join("deedbook")).unwrap();
    }
    symlink("1", home.path("current")).unwrap();
    let mut install = Command::new("/bin/sh");
    install.args(["-c", "deedbook hook install claude-code --dir ledger"]).env_clear();
    install.current_dir(home.path("")).env("HOME", home.path("")).env("PATH", home.path("current"));
    assert!(install.output().unwrap().status.success());
    assert!(line_at(&home, "Stop").starts_with(home.path("current/deedbook").to_str().unwrap()));

    fs::remove_dir_all(home.path("1")).unwrap();
    home.run("hook status").exits(1).says("current/deedbook");
    fs::remove_file(home.path("current")).unwrap();
    symlink("2", home.path("current")).unwrap();
    home.ok("hook status");
}

#[test]
fn status_tells_whether_a_call_would_be_recorded_and_uninstall_leaves_the_rest() {
    let home = Home::empty();
    home.run("hook status").exits(1).says("no hook is installed");
    let lint = json!({"type": "command", "command": "lint"});
    let old = json!({"model": "m", "hooks": {"PreToolUse": [{"hooks": [lint]}]}});
    home.write(CLAUDE, old.to_string());
    home.ok("hook install");
    let row = home.rows("hook status").remove(0);
    assert_eq!([&row["recording"], &row["enforcing"]], [true, false]);
    assert!(home.rows("runs").is_empty());

    let installed = settings(&home, CLAUDE);
    for (place, value, cause) in [
        ("/hooks/PostToolUse", json!([]), "PostToolUse"),
        (
            "/hooks/PreToolUse/1",
            json!({"matcher": "Bash", "hooks": installed["hooks"]["Stop"][0]["hooks"]}),
            "`Bash`",
        ),
        ("", json!({"disableAllHooks": true, "hooks": installed["hooks"]}), "disableAllHooks"),
    ] {
        let mut broken = installed.clone();
        *broken.pointer_mut(place).unwrap() = value;
        home.write(CLAUDE, broken.to_string());
        home.run("hook status").exits(1).says(cause);
    }
    home.write(CLAUDE, installed.to_string());
    assert_eq!(column(&home.rows("hook uninstall"), "changed"), [true]);
    assert_eq!(column(&home.rows("hook uninstall claude-code"), "changed"), [false]);
    assert_eq!(settings(&home, CLAUDE), old);
    home.run("hook status claude-code").exits(1);
}

#[test]
fn codex_records_only_while_it_trusts_each_entry_as_it_is() {
    use sha2::{Digest, Sha256};
    let home = Home::empty();
    home.ok("hook install codex").says("/hooks");
    home.run("hook status").exits(1).says("/hooks");
    let mut config = String::new();
    for (event, groups) in settings(&home, ".codex/hooks.json")["hooks"].as_object().unwrap() {
        let words =
            event.chars().map(|it| if it.is_uppercase() { format!("_{it}") } else { it.into() });
        let event = words.collect::<String>()[1..].to_lowercase();
        let command = &groups[0]["hooks"][0]["command"];
        let timeout = if event == "session_end" { 1 } else { 600 };
        let handler =
            json!({"async": false, "command": command, "timeout": timeout, "type": "command"});
        let digest = Sha256::digest(json!({"event_name": event, "hooks": [handler]}).to_string());
        let key = format!("{}:{event}:0:0", home.path(".codex/hooks.json").display());
        config +=
            &format!("[hooks.state.'{key}']\ntrusted_hash = 'sha256:{}'\n", hex::encode(digest));
    }
    home.write(".codex/config.toml", &config);
    home.ok("hook status");
    home.write(".codex/config.toml", format!("{config}enabled = false\n"));
    home.run("hook status").exits(1);
    home.write(".codex/config.toml", &config);
    home.ok("hook install codex --environment dev").says("/hooks");
    home.run("hook status").exits(1).says("PreToolUse");
}

#[test]
fn hermes_needs_consent_and_time_for_the_whole_wait() {
    let home = Home::empty();
    home.write(HERMES, "plugins:\n  enabled: [a]  # ours\n");
    home.ok("hook install hermes --enforce --wait 2m").says("--accept-hooks");
    let config = settings(&home, HERMES);
    assert_eq!(config["plugins"], json!({"enabled": ["a"], "hook_callback_timeout": 150}));
    assert_has(text(&home, HERMES), "# ours");
    home.run("hook status").exits(1).says("consent");

    let consent =
        |(event, list): (&String, &Value)| json!({"event": event, "command": list[0]["command"]});
    let approvals: Vec<Value> = config["hooks"].as_object().unwrap().iter().map(consent).collect();
    home.write(".hermes/shell-hooks-allowlist.json", json!({"approvals": approvals}).to_string());
    home.ok("hook status");
    home.write(
        HERMES,
        text(&home, HERMES).replace("callback_timeout: 150", "callback_timeout: 30"),
    );
    home.run("hook status").exits(1).says("hook_callback_timeout");
}

#[test]
fn a_hook_that_cannot_deliver_warns_the_person_until_it_can() {
    let home = Home::with_keys(&["importer"]);
    let server = home.serve("");
    let flags = format!("--server {} --key importer", server.url);
    let address = server.host().to_owned();
    server.stop();
    let send = |host: &str, name: &str| {
        let prompt = event(name, "", json!({"prompt": "tidy up"})).to_string();
        home.feed(&format!("hook {host} {flags}"), prompt.as_bytes()).exits(0).rows()
    };
    eventually("the hook warns", || !send("claude-code", "UserPromptSubmit").is_empty());
    assert_has(&send("codex", "UserPromptSubmit")[0]["systemMessage"], "not reaching the ledger");
    assert_has(&send("hermes", "pre_llm_call")[0]["context"], "not reaching the ledger");

    let _server = home.start(&format!("serve --listen {address}"));
    eventually("the warnings end", || send("claude-code", "UserPromptSubmit").is_empty());
}

#[test]
fn gemini_gets_entries_and_opencode_a_plugin_and_both_can_be_taken_out() {
    const PLUGIN: &str = ".config/opencode/plugins/deedbook.js";
    let home = Home::with_keys(&[]);
    home.write(".gemini/settings.json", r#"{"theme": "dark"}"#);
    home.write(".config/opencode/opencode.json", "{}");
    home.ok("hook install --enforce --wait 10s");
    home.ok("hook install").says("already in");
    assert_eq!(column(&home.rows("hook status"), "host"), ["gemini", "opencode"]);
    let gemini = settings(&home, ".gemini/settings.json");
    assert_eq!(gemini["hooks"]["BeforeTool"][0]["hooks"][0]["timeout"], 40_000);
    assert_has(text(&home, PLUGIN), r#""enforceWithinSeconds":40"#);

    home.ok("hook uninstall");
    assert_eq!(settings(&home, ".gemini/settings.json"), json!({"theme": "dark"}));
    assert!(!home.path(PLUGIN).exists());
    home.write(PLUGIN, "export const Mine = () => ({});");
    home.run("hook install opencode").exits(1).says("not a plugin that Deedbook wrote");
}

#[test]
fn a_new_host_gets_what_the_installed_hooks_say_if_they_agree() {
    let home = Home::empty();
    home.ok("hook install claude-code --dir team --person ada --enforce");
    home.ok("hook install gemini").says("/team, and enforces");
    assert_has(text(&home, ".gemini/settings.json"), "--person=ada");
    home.ok("hook install gemini --no-enforce");
    home.run("hook install codex").exits(1).says("differ");
    home.ok("hook install codex --dir team");
}

#[test]
fn a_new_key_sends_what_waited_for_a_revoked_one() {
    let home = Home::with_keys(&["importer"]);
    home.ok("key new old --role importer --out old");
    home.ok("key revoke old");
    let server = home.serve("");
    let call = event("PreToolUse", "c1", json!({})).to_string();
    home.feed(&format!("hook claude-code --server {} --key old", server.url), call.as_bytes());
    home.ok(&format!("hook install claude-code --server {} --key importer", server.url));
    assert_eq!(home.rows("actions").len(), 1);
}

#[test]
fn the_status_fails_for_a_host_without_a_hook_and_in_a_project_that_turns_hooks_off() {
    let home = Home::empty();
    home.ok("hook install claude-code");
    home.write(".gemini/settings.json", "{}");
    home.run("hook status").exits(1).says("hook install gemini");
    home.ok("hook status claude-code");
    home.write("shop/.claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    let status = home.command("hook status claude-code").current_dir(home.path("shop")).output();
    assert_eq!(status.unwrap().status.code(), Some(1));
}

#[test]
fn a_corrected_address_gets_what_waited_for_the_wrong_one() {
    let home = Home::with_keys(&["importer"]);
    let stopped = home.serve("").url.clone();
    let call = event("PreToolUse", "c1", json!({})).to_string();
    home.feed(&format!("hook claude-code --server {stopped} --key importer"), call.as_bytes());
    let server = home.serve("");
    home.ok(&format!("hook install claude-code --server {} --key importer", server.url));
    assert_eq!(home.rows("actions").len(), 1);
}
