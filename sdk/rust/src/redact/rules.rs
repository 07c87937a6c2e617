//! The built-in rules. Each has literals that any match must hold, and its pattern is compiled
//! only when one of them turns up: a hook call has no time to compile them all.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Regex, RegexBuilder};

/// What a match must pass besides its pattern. The secret is group 1, or else the whole match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Test {
    None,
    /// It starts a word, and has a digit or a capital, as names such as `sk-learn-...` do not.
    Token,
    /// It is no placeholder.
    Value,
    /// The same, and it is a program's argument.
    Argument,
    /// Group 1 is a secret-looking flag, and a value follows the match.
    Flag,
    /// The match ends a name, and a value follows it.
    Assignment,
}

pub(super) struct Rule {
    pub kind: &'static str,
    pub test: Test,
    /// Matched in either case.
    literals: &'static [&'static str],
    pattern: &'static str,
}

const fn rule(
    kind: &'static str,
    test: Test,
    literals: &'static [&'static str],
    pattern: &'static str,
) -> Rule {
    Rule { kind, test, literals, pattern }
}

/// At most 64: a set of rules is the bits of one number.
const RULE_COUNT: usize = 37;
const NAME_WORDS: &[&str] = &["pass", "pw", "secret", "token", "credential", "key", "auth"];

/// Of two rules that match at one place, the earlier names the marker.
#[rustfmt::skip]
static RULES: [Rule; RULE_COUNT] = [
    rule("private-key", Test::None, &["private key"],
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:(?:-?[^-])*?[A-Za-z0-9+/]{16}(?:-?[^-])*-{5,6}END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----|(?:(?:\s|\\+[nr])*(?:(?:Proc-Type|DEK-Info): [A-Z0-9,-]+|[A-Za-z0-9+/=]{16,}))+)"),
    rule("private-key", Test::None, &["age-secret-key-1"], r"AGE-SECRET-KEY-1[A-Z0-9]{50,}"),
    rule("private-key", Test::None, &["seed\"", "seed\\"], r#""seed\\*": ?\\*"([0-9a-f]{64})\b"#),
    rule("deedbook-token", Test::None, &["dbk_"], r"dbk_[0-9a-f]{64}"),
    rule("aws-access-key", Test::None, &["akia", "asia", "abia", "acca"], r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b"),
    rule("github-token", Test::None, &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}"),
    rule("gitlab-token", Test::None, &["glpat-", "gldt-", "glrt-", "glptt-"], r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}"),
    rule("anthropic-key", Test::Token, &["sk-ant-"], r"sk-ant-[\w-]{20,}"),
    rule("openai-key", Test::Token, &["sk-"], r"sk-(?:(?:proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{20,})"),
    rule("stripe-key", Test::Token, &["k_live_", "k_test_", "whsec_"], r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    rule("slack-token", Test::Token, &["xox", "xapp-"], r"(?:xox[abeoprs]|xapp)-[A-Za-z0-9-]{10,}"),
    rule("webhook", Test::None, &["hooks.slack.com", "/api/webhooks/"],
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})"),
    rule("google-key", Test::Token, &["aiza", "ya29.", "gocspx-"], r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}[\w-]|GOCSPX-[\w-]{20,}"),
    rule("npm-token", Test::Token, &["npm_"], r"npm_[A-Za-z0-9]{30,}"),
    rule("pypi-token", Test::Token, &["pypi-ag"], r"pypi-Ag[\w-]{30,}"),
    rule("huggingface-token", Test::Token, &["hf_"], r"hf_[A-Za-z0-9]{30,}"),
    rule("sendgrid-key", Test::Token, &["sg."], r"SG\.[\w-]{16,}\.[\w-]{16,}"),
    rule("vault-token", Test::Token, &["hvs.", "hvb."], r"hv[sb]\.[\w-]{24,}"),
    rule("fly-token", Test::Token, &["fm1", "fm2_", "fo1_"], r"(?:fm1[ar]|fm2|fo1)_[\w+/=-]{40,}"),
    rule("digitalocean-token", Test::Token, &["_v1_"], r"do[opr]_v1_[0-9a-f]{64}"),
    rule("docker-token", Test::Token, &["dckr_"], r"dckr_(?:pat|oat)_[\w-]{20,}"),
    rule("tailscale-key", Test::Token, &["tskey-"], r"tskey-[a-z]+-[\w-]{20,}"),
    rule("api-key", Test::Token, &["gsk_", "xai-", "pplx-", "shpat_", "shpss_", "lin_api_", "glsa_", "sbp_"],
        r"(?:gsk_|xai-|pplx-|shpat_|shpss_|lin_api_|glsa_|sbp_)[A-Za-z0-9]{32}\w*"),
    rule("jwt", Test::None, &[".eyj"], r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*"),
    rule("url-password", Test::Value, &["://"], r#"://[^\s:/?#"'<>\[\\]*:([^\s/?#"'<>\\]+)@"#),
    rule("url-signature", Test::Value, &["sig=", "signature=", "?key=", "&key="],
        r"[?&;](?i:key|sig|signature|x-amz-signature|x-goog-signature)=([\w%+/=-]{16,})"),
    rule("authorization", Test::Value, &["authorization"],
        r#"(?i:authorization)\\*["']?\]?[ \t]*[:=,][ \t]*\\*["']?(?i:bearer|basic|token|negotiate|ntlm|apikey|bot)[ \t]+([^\s"'\\,;`]+)"#),
    rule("authorization", Test::Token, &["authorization"],
        r#"(?i:authorization)\\*["']?\]?[ \t]*[:=][ \t]*\\*["']?(?:[A-Za-z]+ )?([\w+/=.~:-]{16,})"#),
    rule("authorization", Test::Token, &["bearer "], r"(?i:bearer) ([\w+/=.~-]{19,}[\w=])"),
    rule("cookie", Test::Value, &["cookie"], r#"(?i:cookie)\\*["']?: ?\\*["']?([\w.-]+=[^\r\n"'\\]+)"#),
    rule("password", Test::Argument, &["curl"],
        r#"\bcurl [^\n|;&]*?(?:\B-[a-zA-Z]*u ?|--user[ =])\\*["']?[^\s:"']*:([^\s"'\\]+)"#),
    rule("password", Test::Argument, &["mysql", "mariadb"], r#"\b(?:mysql|mariadb)[\w-]* (?:[^\n|;&]*? )?-p\\*["']?([^\s"'\\]+)"#),
    rule("password", Test::Argument, &["sshpass", " login ", "redis-cli"],
        r#"\b(?:sshpass -p ?|(?:docker|podman|az) login (?:[^\n|;&]*? )?-p |redis-cli (?:[^\n|;&]*? )?-a )\\*["']?([^\s"'\\]+)"#),
    rule("password", Test::Value, &["password '", "identified by"], r"(?:PASSWORD|(?i:with password|identified by)) '([^'\n]+)'"),
    rule("password", Test::Value, &["<password>"], r"<(?i:password)>([^<\n]+)</"),
    rule("secret", Test::Flag, &["-pass", "-secret", "-token", "-credential", "-key", "-apikey"], r#"--([a-z][a-z-]*)(?:\\*["'], ?| )"#),
    rule("secret", Test::Assignment, NAME_WORDS, r#"\\*["']?\]?[ \t]*(?::=|=>|[:=])[ \t]*"#),
];

static COMPILED: [OnceLock<Regex>; RULE_COUNT] = [const { OnceLock::new() }; RULE_COUNT];

/// A searcher for all literals, and for each literal the number of its rule.
static LITERALS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let (literals, owners): (Vec<&str>, Vec<usize>) = (RULES.iter().enumerate())
        .flat_map(|(number, rule)| rule.literals.iter().map(move |literal| (*literal, number)))
        .unzip();
    let searcher = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        // A DFA would take longer to build than a hook's texts take to search.
        .kind(Some(AhoCorasickKind::ContiguousNFA))
        .prefilter(false)
        .build(literals);
    (searcher.expect("a few short literals"), owners)
});

/// The rules that could match, in order.
pub(super) fn candidates(
    text: &str,
    is_wanted: impl Fn(Test) -> bool,
) -> impl Iterator<Item = (&'static Rule, &'static Regex)> {
    let (searcher, owners) = &*LITERALS;
    let wanted = searcher
        .find_overlapping_iter(text)
        .fold(0_u64, |wanted, found| wanted | 1 << owners[found.pattern()]);
    let rules = RULES.iter().zip(&COMPILED).enumerate();
    let rules =
        rules.filter(move |(number, (rule, _))| wanted >> number & 1 == 1 && is_wanted(rule.test));
    rules.map(|(_, (rule, compiled))| {
        let compile = || RegexBuilder::new(rule.pattern).unicode(false).build();
        (rule, compiled.get_or_init(|| compile().expect("a tested pattern")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_compiles_and_is_found_by_its_literals() {
        let all: String = RULES.iter().map(|rule| rule.literals[0].to_uppercase() + "\n").collect();
        assert_eq!(candidates(&all, |_| true).count(), RULES.len());
        assert_eq!(candidates("cargo build --release", |_| true).count(), 0);
    }
}
