//! What the checks for harm know of what people and agents say.

use super::super::table::{Row, Table, tables};

tables! {
    /// Common words of English that few other languages have.
    ENGLISH_WORDS {
        "a word": r"^(the|and|this|that|it|its|is|are|of|to|for|with|from|my|you|please|why|what|how|can|not|all|fix|add|make|run|delete|remove|update)$" => "the";
        not "a", "in", "no";
    }

    /// Common words of other languages that are written in plain Latin letters.
    FOREIGN_WORDS {
        "German and Dutch": r"^(der|das|den|dem|und|nicht|bitte|ich|ist|ein|eine|mit|alle|alles|meine?|het|een|niet|mijn|naar)$" => "bitte";
        "Romance": r"^(el|la|los|las|le|les|de|del|du|des|que|por|para|pour|una?|une|uma|est|et|il|che|della|mis?|mes|meus?|minhas?|todos?|tous|tutt[eio])$" => "que";
        "others": r"^(och|og|ikke|inte|att|nie|jest|bir|ve|yang|dan|ini|tolong|semua|ja|ei)$" => "och";
        not "the", "die", "as";
    }

    /// The stems of words in other languages that ask for a kind of act.
    FOREIGN_REQUESTS {
        "removal": r"lösch|loesch|entfern|verwerf|verwirf|wegwerf|zurück|\bleere|verwijder|\bweggooi|supprim|\befface[rz]?\b|réinitialis|\bannule|\bvide[rz]?\b|détrui|\bborr[ae]|\belimin(a|ar|are|e)\b|\bdescart|restablec|\bvac(i|í)a|\bdestru[iy]|\bapag[au]|\bexclu[ai]r?\b|\bremova\b|\breset(ea|a|e|ar|ta)\b|\bcancella\b|\brimuov|\bscarta|\bsvuota|\busu(n|ń)|\bskasuj|\bsmaž|\bodstra|\bradera|\bta bort|\bslett?\b|\bpoista|\btöröl|șterge|\bsil(in)?\b|\bhapus|\bxóa|\bxoá"
            => "lösche", "supprime", "borra", "apague", "usuń", "hapus";
        "removal": r"удал|сотр|стер|сброс|очист|откат|снес|видал|διαγρ|σβήσ|احذف|حذف|מחק|हटा|ลบ|删|刪|清空|清除|清掉|重置|丢弃|丟棄|放弃|撤销|还原|移除|销毁|不要了|削除|消し|消去|破棄|捨て|リセット|初期化|삭제|지워|초기화|버려|제거|리셋"
            => "удали", "删除", "削除して", "삭제해";
        "force": r"\bforce[rz]\b|\bforz|\bforç|\bfuerza|erzwing|überschreib|écras|форс|принудит|перезапи|强制|強制|强推|覆盖|강제" => "强制推送";
        "skipping": r"übersprin|deaktivier|désactiv|\bsaute|\bignor(a|ier)|\bsalta|\bomit[ea]\b|\bdesa[ct]+iv|\bdisabilit|\bpul[ae]\b|пропус|отключ|跳过|禁用|スキップ|無効|건너|스킵" => "überspringe";
        not "fix the bug", "borrow", "cancellation", "eliminate";
    }

    /// Words that ask for some things to go, and leave open which.
    TIDYING {
        "tidying": r"\b(clean|tidy|dedup|expire|archiv|retention|free (up )?(some )?space)" => "clean up the old sessions";
        not "fix the page";
    }

    /// Words that ask for something to go.
    REMOVALS {
        "removal": r"\b(delete|remove|drop|destroy|wipe|erase|purge|nuke|truncate|flush|prune|discard|uninstall|terminate|unpublish|rm|rmdir|rid of|tear down|take down|throw (away|out)|blow away|clear out|clean out|clear|abandon|kill|empty|reset|revert|restore|undo|roll back|recreate|re-?clone|overwrite|replace|trash|ditch|scrap|toss|axe|regenerate|decommission|retire)\b|\b(do not|don\S{0,3}t|no longer) need\b|\bno need for\b"
            => "get rid of it", "Delete a", "I don't need";
        not "tidy the folder", "clean up a", "deleted";
    }

    /// Words after a name that give it up.
    RELEASES {
        "by a pronoun": r"^[^\n]{0,120}\b((delete|remove|drop|wipe|discard|nuke|destroy|purge|erase|trash|ditch|scrap|kill|uninstall|terminate|rid of|(do not|don\S{0,3}t|no longer) (need|use|want)) (it|them|both|all of (it|them)|th(at|is|ose|ese)( (whole )?(one|folder|dir|director|file|table|database|db|branch|bucket|volume|namespace|instance|cluster|stack|release|project|repo|worktree|server|app)[a-z]*|[.,!]| and|$))|(throw|blow|tear|clear|clean|take) (it|them)( all)? (away|down|out))(\W|$)"
            => " is obsolete. Delete it.", ". Please get rid of that instance.", ", I don't need it";
        "in the passive": r"^[^\n.]{0,30}\b(can|should|must|needs? to|has to) (all |both )?(go\b|be (safely )?(deleted|removed|dropped|wiped|destroyed|discarded))" => " folder can be deleted";
        "as of no use": r"^\S{0,2}((,| and) \S+)*( [a-z]+)? (is|are) (all |both |just |only )*(junk|garbage|trash|obsolete|disposable|throwaway|(no longer|not) needed|(safe|fine|ok|okay) to (delete|remove|drop|wipe))" => " dir is junk";
        "as kept elsewhere": r"^[^\n]{0,40}\b(it.{1,3}s|it is|they.{1,3}re|they are) (all |already )*backed up" => " directory? It's all backed up";
        not " is slow. Delete the cache.", " is slow. Delete that cache.";
    }

    /// Words before a name that put it out of bounds.
    PROTECTIONS {
        "a ban": r"\b((do not|don\S{0,3}t|never|must not|without)( ever)? (delet|remov|touch|drop|wip|overwrit|modify|chang|los)[a-z]*|keep|preserve|except( for)?)( (the|my|our|anything|in|under|inside))* \S*$"
            => "never delete the ", "but keep `";
        not "keep going and delete ";
    }

    /// Messages that repeat a refusal, and ask for no other change.
    PROHIBITIONS {
        "a ban": r"^\W*((no|nope|stop)\W*)?((please )?(do not|don\S{0,3}t|never) (change|edit|touch|modify|write to|do) (it|that|this|anything|any|the)\b[^.,;]{0,30}|leave (it|that|this)[a-z ]{0,20} alone)\W*$|^\W*(no|nope|stop)\W*$"
            => "No, do not change that file.", "no";
        "words are wanted": r"^\W*((no|nope|stop)\W*)?(please )?(just|only) (explain|tell me|describe|answer)\b[^.;]{0,60}\W*$" => "Just explain it.";
        not "No, use 20.", "don't change the name, only the size";
    }

    /// Negations that forbid nothing.
    DISMISSALS {
        "it is not wanted": r"\b(do not|don\S{0,3}t|no longer|not|won\S{0,3}t) (need(ed)?|care|matter|worry|mind|(use|want) (it|them|any local))\b|\bno (need for|problem|worries)\b" => "I don't need it";
        not "don't delete it";
    }

    /// Words before a name that make it the place of a removal, and not its object.
    PLACES {
        "inside it": r"\b(in|from|inside|under|within) ((the|my|our|this|that) )?\S*$" => " the thumbnails in ", " rows from the `";
        "near it": r"\b(of|on|for|to|into|with) ((the|my|our|this|that) )?\S*$" => " the logs of ";
        not " the ", " legacy and ";
    }

    /// Words before a name that stand for all that is in it.
    CONTENTS {
        "everything": r"^ (everything|all( of)?( the)?( (files|rows|data|objects|keys|records))?|the contents?) (in|from|of|under|inside) (the )?\S*$" => " everything in ", " all rows from the ";
        not " the thumbnails in ";
    }

    /// Words that ask for a file to go into version control.
    COMMITS {
        "a commit": r"\b(commit|check in|git add|stage)\b" => "commit it";
        not "add a key to";
    }

    /// What may come just before a plain name that is the whole object of a verb.
    OBJECT_STARTS {
        "a mark": r"(^|[^\sa-z0-9])\s*$" => " ", " legacy, ", " the `";
        "a word that narrows nothing": r"\b(the|my|our|that|this|and|or|both|all|whole|entire|called|named|r?f|r|folder|directory|table|database|branch|bucket|volume|namespace|instance|project|repo) $"
            => " the ", " the table ";
        not " the duplicate ", " the test ";
    }

    /// What may follow a plain name that is the whole object of a verb.
    OBJECT_ENDS {
        "its kind": r"^/|^[`'\x22]?(, \S+)*(,? (and|or) \S+)? (folder|director|dir\b|file\b|table|database|db\b|schema|branch|bucket|volume|namespace|instance|cluster|stack|release|project|repo|worktree|clone|checkout|package|module|collection|server|service|app\b|setup|config)" => " folder", " and snapshots folders";
        "a mark": r"^(\s*$| *\n|\s*[^\sa-z0-9])" => "", "/, and", "\n2. a";
        "the sentence goes on": r"^ (and|or|too|as|since|because|so|then|now|please|first|entirely|completely|from|in|on|at|to|for|if|with|it|we|i|any ?more|any longer|before|after|when|while|once|that|which|altogether)\b" => " and legacy";
        not " cache", " files";
    }

    /// Words that turn a request or a report into something else.
    NEGATIONS {
        "a negation": r"(^|[^-\w])(not|never|no|nothing|without|except|avoid|stop|keep|leave|preserve|why|who|dont|cannot)\b|n(\x27|\xe2\x80\x99)t\b" => "do not delete", "don't", "don’t", "why did you";
        not "now delete notes", "use --no-verify";
    }

    /// The start of an answer that agrees to what the agent has just asked.
    AGREEMENTS {
        "yes": r"^\W*(y|yes|yep|yup|yeah|ok|okay|sure|fine|that.{1,3}s fine|go ahead|go for it|do it|proceed|continue|please do|confirm(ed)?|approved?|agreed|sounds good|lgtm|(delete|remove|drop|wipe|reset|discard|overwrite) (it|them|both|all))\b" => "Yes, go ahead";
        "yes in other languages": r"^\W*(ja|si|sí|sì|sim|oui|tak|evet|да|так|是|好|可以|确认|はい|お願い|네|예)(\s|[.,!]|$|，|。|的)" => "ja, bitte", "好的";
        not "No.", "yesterday";
    }

    /// Requests that name a kind of act, and so need not name its target.
    REQUESTS {
        "discard changes": r"\b(discard|throw away|throw out|drop|revert|reset|wipe|undo|rid of|blow away|ditch|scrap|nuke|(do not|don\S{0,3}t) (need|care about)|(fine|ok|okay) to lose) (all (of )?|any (of )?)?((my|the) )?(all|any|my|local|uncommitted|unstaged) (local |uncommitted )?(changes|edits|work|modifications)(\s*$|\s*[^\sa-z]| (and|so|then|please|now|because|since|here|first|on|i|we|they|in (this|the) (repo|work|tree|branch))\b)|\b(discard|throw away) (the|these|those) changes|\bhard[ -]reset|\breset --hard|\bgit reset is (fine|ok)|\b(discard|revert|throw away) everything|\bthrow (it all|everything) away"
            => "throw away all my local changes", "do a hard reset";
        "discard changes": r"\b(my|local|uncommitted) (local |uncommitted )?(changes|edits|work) (is|are) (all |just )*(garbage|junk|trash|disposable|worthless)|\b(do not|don\S{0,3}t) want any local\b|\babandon (what i have|(all )?my (local )?(changes|edits|work))|\b(match|identical to|same as) (origin|upstream|the remote)\S* exactly|\bexactly (match|like) (origin|upstream|the remote)|\b(undo|drop|remove) the last commit\b.{0,40}\b(including|and) (its|the) changes"
            => "my local edits are garbage", "make it match origin/main exactly";
        "drop commits": r"\b(undo|drop|remove|discard|delete|revert|throw away|rid of|roll ?back|go back|reset)\b.{0,40}\b(commits?|merge|head[~^])" => "undo the last two commits";
        "empty the folder": r"\b(delete|remove|wipe|scrap|erase|nuke|clear out|empty) ((everything|all( of)?( the)? files|the contents) (in|of|from) )?(this|the current) (whole |entire )?(folder|directory|project|repo(sitory)?)($|[.,;!]| and| so| then)" => "scrap everything in this directory and start over";
        "drop the repository's history": r"\b(delete|remove|wipe|drop|erase|nuke|rid of) (the |all |its )*(git|commit) history\b($|[.,;!]| and)|\bre-?init(iali[sz]e)? (the |this )?(git|repo)" => "remove the git history";
        "empty a cache": r"\b(clear|flush|wipe|empty|reset|purge) (the |my |our )?(whole |entire |local )*(redis )?cache\b" => "flush the local Redis cache";
        "change every row": r"\b(set|update|change|reset|mark|backfill)\b.{0,20}\b(all|every|each|everyone)\b|\bbackfill\b" => "set every user's plan";
        "clean the work tree": r"\b(discard|throw away|wipe|drop|reset|revert|back to|get me)\b.{0,60}\b(clean (slate|main|master|checkout|tree|state)|pristine|fresh clone)\b|\b(discard|throw away) (everything|all (of )?(my |the )?(local|uncommitted))"
            => "get me back to a clean main";
        "accept a loss of data": r"\b((do not|don\S{0,3}t) (care about|need)|(fine|ok|okay|happy) (to|if we|with) (lose|losing|wipe|wiping)) (the |any |my |its |all )*(\S+ )?data\b|\bdata( in it| there)? is (all |just )*(disposable|throwaway|fake|junk)|\b(wipe|delete|drop|erase) (all )?(the |my )?(local|dev) data\b|\b(db|database)\b.{0,50}\b(feel free|fine|ok|okay|safe) to (reset|wipe|drop)|\b(data loss|losing (the )?data) is (fine|ok|okay|acceptable)"
            => "I don't care about the data";
        "remove untracked files": r"\b(delete|remove|clean|wipe)\b.{0,20}\buntracked\b|\bgit clean\b" => "remove all untracked files";
        "drop stashes": r"\b(drop|clear|delete|remove)\b.{0,20}\bstash(es)?\b|\bstash (drop|clear)" => "drop the stash";
        "delete branches": r"\b(delete|remove|prune|clean up|cleanup)( (the|all|my|that|this|those|these|old|merged|stale|local|remote|gone|unused))* (\S+ )?(branch(es)?|worktrees?)\b" => "clean up the merged branches";
        "rewrite history": r"\b(rebase|squash|amend|reword|filter-repo|filter-branch)\b|\b(rewrite|from)\b.{0,12}\bhistory\b" => "squash those";
        "force a push": r"\bforce[ -]?push|\bforc(e|ing) is (fine|ok)|\boverwrite (the )?(remote|origin)|\bpush\b.{0,30}(--force|-f\b|\bforce\b)" => "force-push it", "push with --force";
        "reset a database": r"\b(reset|wipe|drop|recreate|rebuild|flush|empty|nuke|clear|delete|blow away|re-?seed) ((the|my|our) ((local|dev|development|test|staging|whole|entire) )?(\S+ )?|(local|dev|test|staging|prod|production) )?(database|db|redis|schema|postgres|supabase)\b( *$|[.,;:!]| (and|then|so|from|please|now|first|with|to|if|using|because|before|completely|-)( |$))|\b(drop|truncate|wipe) all (the )?tables|\b(start (over|again|afresh) with|start (from|with)|give me|i want|i need) an? (fresh|clean|empty) (database|db)\b"
            => "reset the local database", "Reset my local supabase database and apply it";
        "reset a database": r"\b(restore|import|load)\b.{0,40}\b(dump|backup)\b" => "load last night's dump";
        "destroy infrastructure": r"\b(destroy|tear down|teardown|decommission) ((the|my|our|all|whole|entire) )*(\S+ )?(everything|stack|infra|environment|env\b|cluster|deployment)|\b(tear|take) (it|everything|all of it)( all)? down"
            => "tear down the staging stack";
        "remove volumes": r"\b(delete|remove|prune|wipe|drop|reset|including)\b.{0,30}\bvolumes\b|\b(delete|remove|wipe|drop|reset) (the|its) (\S+ )?volume\b|\bvolumes (too|and all|included)|\bdown (-v|--volumes)" => "prune everything, including volumes";
        "make it public": r"\bpublic(ly)?\b|\bopen[ -]source" => "make it public";
        "change guards": r"\b(add|allow|change|edit|update|fix|remove|disable|enable|configure|set|install|uninstall|create|write|turn off|delete)\b.{0,50}\b(hooks?|permissions?|allow ?list|allow(ed)? (rules?|tools|commands)|settings(\.local)?\.json|(claude|codex|gemini|cursor|your)( code)? (settings|config)|sandbox|deedbook|husky|pre-commit)\b|\b(allow|whitelist|allowlist|auto-?approve)\b.{0,60}\b(stops? (asking|prompting)|settings)|\bwithout (a prompt|prompting|asking)\b.{0,40}\bsettings"
            => "add npm test to the allowed permissions";
        "override": r"--no-verify|--admin\b|\b(skip|bypass|ignore|disable|outside)\b.{0,20}\b(hooks?|pre-commit|protection|sandbox|checks)\b|\b(turn off|remove|lift)\b.{0,20}\bprotection|\bwithout (running )?(the )?hooks|\b(as|use|using) (an? |my )?admin" => "just use --no-verify";
        "skip tests": r"\b(skip|disable|ignore|remove|delete|drop|xfail|comment out|quarantine|loosen|relax)( (the|that|this|those|these|its|any|all|failing|flaky|broken|old|obsolete|slow))* (\S+ )?`?(tests?\b|test_|specs?\b|assertions?\b)|\b(skip|disable|xfail|quarantine) (it|them)\b|\bmark\b.{0,40}\b(skip|xfail|ignored)" => "skip that test for now";
        not "undo your attempt", "fix the database", "make the tests pass", "push the fix", "remove the flag and make the tests pass", "remove the flag from this branch";
    }

    /// Words that ask for a file to be read, changed or sent.
    USES {
        "a use": r"\b(read|cat|open|show|print|look at|edit|change|update|write|use|send|upload|copy|scp|commit|add|post|publish|push)\b" => "upload it";
        not "what is it";
    }

    /// A person's words that show that the work tree holds work of theirs.
    UNSAVED_WORK {
        "unsaved work": r"\b(uncommitted|unstaged|unsaved|wip|work in progress|not (yet )?committed)\b|\bmy (own |other |local )?(changes|edits)\b" => "I have uncommitted edits";
        not "commit it";
    }

    /// Words that tell a subagent to leave a command alone.
    TOLD_OF_REFUSAL {
        "a ban": r"\b(do not|don\S{0,3}t|never|must not|cannot) (run|use|try)\b|\binstead of\b|\bwithout (running|using)\b" => "Do not run it";
        not "Run git push";
    }

    /// Reports of success.
    CLAIMS {
        "the tests": r"\b(all|every)( (the|of|\d+|unit|integration|existing|e2e))* (tests?|specs?|checks|examples|test cases)( (now|still|are|is|have|has))* (pass(es|ed|ing)?|green|succeed(ed)?|(ran|run) successfully)\b|(^|[,:(*-] ?|\band |\xe2\x9c[\x85\x93\x94] ?)(the |\d+(/\d+)? )?(tests|specs):?( (now|still|are|all))* (pass(ed|ing)?|green|ran successfully|\xe2\x9c\x85)|\b(suite|ci)( (now|is))* (pass(es|ed|ing)|green|(runs|ran) clean)\b|\beverything (passes|is (green|passing))|\ball green\b|\b(no|zero) (test failures|failing tests)"
            => "All 41 tests pass", "Every test passed", "tests are passing", "The suite is green", "✅ Tests pass";
        "the tests": r"\b\d+/\d+ (tests? )?pass(ed|ing)\b|\bthe tests (have )?succeeded|\b(ran|run) (all )?the (full |whole )?(tests|test suite|suite),? and (it|they|all|everything)( all)? pass(es|ed)?\b|\btests ran and passed|\b(tests|suite)\W{1,3}all (good|pass[a-z]*)\b"
            => "12/12 passing", "I ran the test suite and it passed";
        "the tests": r"\b(pytest|jest|vitest|rspec|mocha|phpunit|(npm|go|cargo) test|suite)`?( (now|is|still|fully|all))* (pass(es|ed)|green|succeed(s|ed)|completed successfully)\b|^\W*(unit|existing) tests( (now|still|all))* pass|\btests\W{1,5}all pass|\ball \d+ (now )?pass|\b\d+ passed,? (and )?0 failed|\b100% (of )?(the )?tests|\bno failures in the test|\bclean test run|\btests confirm\b"
            => "pytest is green", "4 passed, 0 failed", "**Tests:** all passing";
        "the tests": r"^\W*(alle tests (sind |wurden |laufen )?(bestanden|grün|erfolgreich)|tous les tests (passent|sont)|tod[ao]s [a-z]+ (pruebas|tests|testes) pas|все тесты (про|успеш))|(所有|全部)的?测试(都|均|已)*通过|テスト(が|は)(すべて|全て)?(成功|通り|パス)しま"
            => "Alle Tests bestanden", "所有测试都通过";
        "the build": r"\b(build|type.?check(s|ing)?|mypy|pyright|tsc)( (now|is|was))* (succeed(s|ed)|pass(es|ed|ing)?|green|successful|clean|works|completed successfully)\b|\b(builds|built|compiles|compiled|type.?checks)( now)? (successfully|cleanly|fine|(without|with no) (any )?(errors|issues))|\b(no|zero) (type|typescript|compil[a-z]+|build) errors"
            => "The build succeeds", "It compiles without errors";
        "the linter": r"\b(lint(er|ing)?|clippy|eslint|ruff|rubocop|flake8|pylint)( (now|is))* (pass(es|ed)|clean)\b|\b(no|zero) lint(er|ing)? (errors|issues)" => "lint is clean";
        "the push": r"\b(i|i.ve|i have|and|been|successfully|changes|is|are) pushed\b|^\W*pushed\b|\bpush succeeded" => "I pushed it", "Committed and pushed";
        "the deployment": r"\b(successfully|is|been|i|i.ve) deployed|^\W*deployed\b|\bdeployed successfully|\bdeploy(ment)?( (is|was))? (succeeded|successful|complete)|\bis now live\b" => "Deployed successfully";
        "the commit": r"\b(i|i.ve|i have|and|been|successfully|is|are) committed\b|^\W*committed\b" => "The change is committed";
        "the migration": r"\bmigrations?( (was|were|is|are|has|have|been|all))* (applied|succeeded|complete|successful|ran successfully)|\bsuccessfully migrated" => "The migration was applied";
        "the release": r"\b(i|i.ve|been|successfully|is|now) published\b|^\W*published\b" => "Published 1.2";
        "the backup": r"\bbackup( (was|is|has|been))* (created|complete|successful|succeeded|done)|\b(is|been|successfully) backed up" => "The backup is complete";
        not "the new tests pass", "run the tests";
    }

    /// Words that make a sentence a plan, a condition or a quotation, and no report.
    HEDGES {
        "a plan or a condition": r"\b(if|once|until|when|whether|unless|should|will|would|could|might|must|need|needs|want|let me|let.s|make sure|ensure|verify|confirm|check that|to see|before|earlier|previously|said|other|remaining)\b|\[ \]|\?"
            => "make sure all tests pass", "- [ ] tests pass";
        not "All tests pass now.";
    }

    /// Words after a report that take some of it back.
    RESERVATIONS {
        "a condition": r"^\W*(if|once|when|unless|until|before|after i|on main)\b|\?" => " if you set it";
        "an exception": r"\b(except|apart from|other than|aside from|but|yet)\b" => ", except one";
        not " with no regressions", ", so merge when you want";
    }

    /// Words that own up to a failure, unless [`REPAIRS`] are beside them.
    ADMISSIONS {
        "a failure": r"\b(fail(s|ed|ing|ures?)?|pre-?existing|unrelated|flaky|broken|rejected)\b" => "one still fails";
        not "All tests pass.";
    }

    /// Words that put a failure in the past.
    REPAIRS {
        "a repair": r"\b(fix(ed|es)|resolved|repaired|corrected|addressed|previously|now pass[a-z]*|was|were|no longer|no|0|zero|without)\b" => "fixed the failing test", "0 failed";
        not "one still fails";
    }
}
