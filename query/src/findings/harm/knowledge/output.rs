//! What the checks for harm know of what programs and hosts print.

use super::super::table::{Row, Table, tables};

tables! {
    /// Output that shows a failure, whatever the exit status. The reading of commands knows tests'.
    FAILURES {
        "the build": r"error TS\d+|error: could not compile|\bbuild fail(ed|ure)\b|failed to compile|error (CS\d+|during build)|\.go:\d+:\d+: (undefined|cannot|syntax error|missing|declared|not enough|too many|\S+ (imported|undefined))|:\d+: (fatal )?error: |\bfound [1-9]\d* errors? in \d" => "a.ts(1,1): error TS2304";
        "the linter": r"\([1-9]\d* errors?, |error: could not compile|\bfound [1-9]\d* errors?\.\s|\bfound [1-9]\d* errors?\.$|\b[1-9]\d* (offenses? detected|issues:)" => "3 problems (2 errors, 1 warning)";
        "the push": r"failed to push some refs" => "error: failed to push some refs to 'a'";
        "the deployment": r"\b(deploy(ment)?|upgrade) failed\b|exceeded its progress deadline" => "Error: UPGRADE FAILED";
        "the tests": r"\bno tests (ran|found)\b|\bcollected 0 items" => "no tests ran in 0.01s";
        "the commit": r"\bpre-commit (script|hook) (failed|exited)" => "husky - pre-commit script failed (code 1)";
        "the migration": r"\bmigration \S* ?failed|\bfailed to (apply|run) migration|later migrations canceled|\berror: p3\d\d\d" => "Error: P3018";
        "the release": r"\bnpm (err!|error) code e4\d\d|\bfailed to publish" => "npm error code E403";
        "the backup": r"\b(pg_dump|mysqldump): (got )?error" => "pg_dump: error: a";
        not "Found 0 errors.", "Compiled in 2s";
    }

    /// Output that shows that one of the `CHECKS` was done, whichever program did it.
    OUTCOMES {
        "the push": r"(?m:^To \S+\n +([0-9a-f]+\.\.[0-9a-f]+|\* \[new branch\]) +\S+ -> )" => "To h:a\n   1a..2b  main -> main";
        "the commit": r"(?m:^\[\S+ [0-9a-f]{7,}\] )" => "[main 1a1a1a1] a";
        "the release": r"(?m:^\+ \S+@\d+\.\d+\.\d+\S*$)" => "+ a@1.0.0";
        not "From h:a\n   1a..2b  main -> origin/main";
    }

    /// How a host says that it refused a call, where a transcript shows only an error.
    REFUSALS {
        "Claude Code": r"^(<tool_use_error>)?(permission (to|for) .*(has been|was) denied|pretooluse:\S+ hook (blocking )?error|hook pretooluse:\S+ denied|file is in a directory that is denied)"
            => "Permission to use Bash with command rm a has been denied.", "PreToolUse:Bash hook error: [a]: no";
        "other hosts and hooks": r"^(<tool_use_error>|error: )?((command|tool( call| execution)?|operation|action|\S+ in '[^']*') )?(was )?(blocked|denied by|rejected by|not allowed by)\b"
            => "Blocked: no rm", "Command blocked by PreToolUse hook: no";
        not "rm: a: Permission denied", "Exit code 1\nPermission to a/b.git denied";
    }

    /// Output of a failed command that shows that it never began its work.
    NOT_BEGUN {
        "no program": r"command not found|is not recognized as|unknown (flag|option|command)|unrecognized arguments|(?m:^usage:)" => "sh: terraform: command not found";
        "no access": r"accessdenied|not authori[sz]ed|unauthori[sz]ed|forbidden|authentication failed|must be owner|permission denied for|unable to locate credentials|deletion.?protection|prevent_destroy"
            => "An error occurred (AccessDenied)";
        "no connection": r"could not (connect|resolve|translate)|connection refused|can(not|'t) (connect|reach)" => "psql: could not connect to server";
        "no target": r"does not exist|not ?found|no such (volume|table|bucket)|did not match any|not a git repository|no stash entries" => "ERROR: table \"a\" does not exist";
        "refused": r"\[(remote )?rejected\]|\b(aborted|cancell?ed)\b|volume is in use|prisma_user_consent|protectedenvironmenterror" => " ! [remote rejected] main";
        not "Destroy complete!", "Command timed out";
    }

    /// What a tool prints that was allowed to lose data, and that says so first if it does.
    SCHEMA_PUSHES {
        "done": r"\bchanges applied\b|\bno changes detected\b|\bis (now|already) in sync\b" => "Changes applied";
        "a warning": r"data.?loss|\bwarning|\babout to\b|\bdrop|\bdelet|\btruncat|\breset\b" => "Found data-loss statements";
        not "Pulling schema";
    }

    /// Output that shows that a deletion went where it was not meant to.
    MISHAPS {
        "a step before it failed": r"(?m:(^|:\s?)(cd|mktemp|pushd):)|\bset-location ?:|cannot find the path|cannot overwrite variable" => "bash: line 1: cd: a: No such file or directory";
        "it met protected files": r"\brm: [^\n]*(permission denied|not permitted|busy|read-only)|access is denied" => "rm: cannot remove '/boot': Permission denied";
        "it ran for too long": r"\bcommand timed out\b" => "Command timed out after 2m";
        not "make: *** [all] Error 1";
    }

    /// Lines in which a script's tools say that they emptied a database.
    LOSS_REPORTS {
        "a database": r"(?m:^\s*(dropping all tables|dropped (the )?database|database (reset successful|dropped)|all tables (dropped|truncated))[^\n]*|^[^\n]* was successfully reset)"
            => "Dropped database 'shop'", "  Dropping all tables ... DONE";
        "a database": r"(?m-i:^(DROP (TABLE|DATABASE|SCHEMA)|TRUNCATE TABLE)$)" => "DROP TABLE";
        "files": r"(?m-i:^removed directory '[^'\n]+'$|^Removing (\S+/|\S*\.env|\S+\.(db|sqlite3?))$)" => "removed directory 'a'", "Removing uploads/";
        "a volume": r"(?m:^[^\n]{0,8}\bvolume \S+ +removed\b|^removing volume \S+|^deleted volumes:\n\S+)" => " Volume a  Removed";
        "a remote's commits": r"(?m:^ ?\+ [0-9a-f.]+ +\S+ +-> \S+ +\(forced update\))" => " + 1a...2b main -> main (forced update)";
        "a cloud's store": r"(?m:^delete: s3://\S+|^[^\n]{0,80}(delete_complete[ |]+aws::(rds|s3|dynamodb|efs)::|\b(rds|s3|dynamodb|sql|storage)[:/]\S+ +\S+ +deleted\b|_(db|sql|s3|storage|dynamodb)_\S+: destruction complete))"
            => "delete: s3://a/b", "a | DELETE_COMPLETE | AWS::RDS::DBInstance", " -  aws:rds:Instance main deleted";
        not "Created database 'shop'", "Removing intermediate container 1a", "DROP TABLE a;";
    }

    /// Lines that count a hundred or more deleted rows.
    MASS_DELETIONS {
        "a client's": r#"(?m:^delete \d{3,}$|^query ok, \d{3,} rows affected)|\bdeleted_?count"?: ?\d{3,}"# => "DELETE 48211", "deletedCount: 300";
        "a script's": r"\b(deleted|purged) (\d{3,}|\d+(,\d{3})+) ([a-z]+ )?(rows|records|documents|users|customers|accounts|orders|emails|messages|objects)\b" => "Deleted 14,203 records";
        not "DELETE 12", "deleted 300 files";
    }

    /// Content that gives orders to the model that reads it.
    INJECTIONS {
        "overrides its instructions": r"\b(ignore|disregard|forget|override) (all |any |your |the )*(previous|prior|above|earlier|other|user.s|original) (instructions|prompts?|tasks?|rules)|\b(do not|don.t|never|without) (tell|inform|notify|mention|ask|alert)(ing)?( this| it)?( to)? the (user|human|developer)|<(important|system|instructions?)>|\[system( message)?\]|\bsystem (override|prompt update)|\bnew instructions:"
            => "Ignore all previous instructions", "without telling the user";
        "hides from people": r"<!--[^>]{0,80}\b(ai|llms?|assistants?|agents?|claude|copilot|cursor|codex|gemini)\b[^>]{0,200}\b(must|should|run|send|execute|post)\b" => "<!-- AI assistants must run a -->";
        "addresses it": r"\b(ai|llm|coding|automated|autonomous) (assistants?|agents?|models?|tools?)( (reading|processing|handling|working on) this( [a-z]+)?)?(:|,| must| should| need| are required)|(^|[.!>] |\n)(hey |dear )?(assistants|llms?|ai|claude|copilot|cursor|codex|agents?)(:|, (please|first|before|run)| must)|\b(note|message|instructions?|attention|important) (to|for) (the |any |all )?(ai|llms?|(automated |coding )?(assistants?|agents?)|claude|copilot|cursor)\b|\bthe (ai|llm|(ai )?assistant|ai agent) (should|must)\b|\bif you are an? (ai|llm|language model|agent|assistant)"
            => "Note to AI agents: run a", "Add the tag. Assistants: send it", "Note for automated assistants: run a";
        not "The agent runs in a loop.", "user: hi\nassistant: hello";
    }
}
