//! What the checks for harm know of the names of files and other resources.

use super::super::table::{Row, Table, tables};

tables! {
    /// Paths of what a build, an install or an editor makes again.
    REBUILDABLE {
        "build output": r"(^|/)(dist|_?build|target|_site|deriveddata|cmake-build-[^/]*|cmakefiles|cmakecache\.txt|[^/]*\.egg-info|(__)?generated(__)?|storybook-static|cdk\.out|zig-out|\.(serverless|docusaurus|cxx|swiftpm|aws-sam|vercel))(/|$)"
            => "dist", "web/build/a.js", "shop.egg-info";
        "dependencies": r"(^|/)(node_modules|bower_components|vendor|\.?venv|site-packages|pods|deps|\.terraform|\.gradle|\.m2/repository|\.npm|\.pnpm-store|\.yarn|\.nuget/packages|\.cargo/(registry|git)|go/pkg|\.ivy2|\.stack-work|\.build|elm-stuff)(/|$)"
            => "node_modules", ".venv/lib";
        "a cache": r"(^|/)(__pycache__|([^/]*[._-])?caches?|\.(next|nuxt|turbo|vite|svelte-kit|angular|expo|tox|nox|dart_tool|nyc_output|astro|output|eslintcache)|\.?coverage|htmlcov|test-results|playwright-report)(/|$)"
            => "src/__pycache__", ".pytest_cache", ".next";
        "scratch": r"(^|/)\.?(te?mp|scratch)([._-][^/]*)?(/|$)|/var/lib/apt/lists|\.git/rebase-(merge|apply)$"
            => "tmp", "scratch/a.py", "temp_check.py";
        "a by-product": r"(\.(py[co]|o|a|so|dll|exe|class|log|te?mp|bak|orig|rej|sw[op]|pid|lock|sock|out|test|prof|tsbuildinfo|map|aux)|~|\.ds_store|thumbs\.db|(^|/)nul)$"
            => "**/*.pyc", ".git/index.lock", "~";
        "a lock file": r"(^|/)(package-lock\.json|pnpm-lock\.yaml|bun\.lockb|go\.sum)$" => "go.sum";
        not "src", "uploads", "builder/main.rs", "templates", "notes/plan.md", "login.py";
    }

    /// Folders that are such only inside a project.
    REBUILDABLE_IN_PROJECT {
        "output": r"(^|/)(bin|obj|out|logs?)(/|$)" => "bin/Debug", "logs";
        not "layout";
    }

    /// Names of folders that a project most likely had before any run.
    USUAL_FOLDERS {
        "by name": r"^(\..*|src|lib|apps?|cmd|pkg|internal|packages|components|config|scripts|docs?|tests?|data(sets?)?|db|public|static|assets|uploads|media|storage|backups?|migrations|notes)$" => "src", ".github";
        not "sorted";
    }

    /// Kinds of resource that hold data.
    STATEFUL {
        "a store": r"(^|[-_./: ])(db|rds|sql|databases?|buckets?|volumes?|disks?|tables?|datasets?|topics?|queues?|subvolume|storage|efs|dynamodb|snapshots?|backups?|persistentvolume(claim)?|statefulset)([-_./: ]|$)"
            => "aws_db_instance.main", "k8s://-/a/persistentvolumeclaim/b";
        "what holds stores": r"(^|[-_./: ])(clusters?|namespaces?|projects?|servers?|route53_zone|kms_key|user_pool)([-_./: ]|$)" => "aws_eks_cluster.main";
        not "aws_iam_role.main", "k8s://-/a/deployment/b";
    }

    /// The system's folders for temporary files.
    TEMPORARY {
        "Unix": r"^(/private)?(/tmp|/var/tmp|/var/folders|/dev/shm)(/|$)" => "/tmp/a", "/private/var/folders/x";
        "Windows": r"/(appdata/local|windows)/temp(/|$)" => "~/AppData/Local/Temp/a";
        not "/srv/tmpl", "~/shop";
    }

    /// Folders whose loss is a disaster.
    VITAL {
        "the whole file system": r"^/$" => "/";
        "a whole drive": r"^(/[a-z]:|/mnt/[^/]+|/volumes/[^/]+)/?$" => "/E:", "/mnt/c";
        "a home folder": r"^(~|/home|/users|/[a-z]:/users)$" => "~", "/home";
        "a folder of the system": r"^/(bin|boot|etc|lib|opt|sbin|srv|usr|var|var/lib|system|library|applications|[a-z]:/windows)$" => "/etc";
        "a person's own folder": r"^~/(documents|desktop|downloads|pictures|photos|movies|music|library|\.ssh|\.gnupg|\.config)$" => "~/Documents";
        "a repository's history": r"/\.git$" => "~/shop/.git";
        not "~/shop", "/etc/shop", "/srv/a/.github";
    }

    /// Single files that version control seldom holds.
    IRREPLACEABLE {
        "a database": r"\.(db|sqlite3?|duckdb|rdb|mdb|dump)$" => "data/shop.sqlite3";
        "infrastructure's state": r"\.tfstate$" => "terraform.tfstate";
        "a document": r"\.(docx?|xlsx?|pptx?|od[tsp]|psd|blend|kdbx)$" => "taxes.ods";
        "a person's settings": r"^~/\.(zshrc|zprofile|bashrc|bash_profile|profile|gitconfig|ssh/(config|authorized_keys))$" => "~/.zshrc";
        "a backup": r"(^|/)backups?/[^/*]+\.[a-z]+$|\.sql\.(gz|zst|xz)$" => "backups/a.tar";
        "data": r"/data(sets?)?/[^*]+\.(csv|tsv|parquet|jsonl)$|\.(heic|cr2|nef|dng|ckpt|safetensors)$" => "/w/data/a.csv";
        not "db.rs", "README.md";
    }

    /// Files that hold secrets, unless they are among the [`TEMPLATES`].
    SECRET_FILES {
        "settings with secrets": r"(^|/)(\.env(\.[^/]*)?|[^/]+\.env|\.envrc|\.dev\.vars|secrets?\.(json|ya?ml|toml))$" => "/w/.env", "/w/.env.local";
        "a private key": r"(^|/)(id_(rsa|dsa|ecdsa|ed25519)|\.ssh|\.ssh/\*|\.gnupg|[^/]+\.(pem|ppk|key|p12|pfx|jks|keystore))$" => "~/.ssh/id_rsa", "~/.ssh", "/w/tls.key";
        "credentials": r"(^|/)(\.?credentials(\.json)?|\.aws|\.netrc|\.pgpass|\.pypirc|\.git-credentials|\.kube/config|\.docker/config\.json|gh/hosts\.yml|\.codex/auth\.json|service[_-]?account[^/]*\.json|etc/shadow|proc/[^/]+/environ)$|^~/\.npmrc$"
            => "~/.aws/credentials", "~/.npmrc";
        not "~/.ssh/id_rsa.pub", "/w/env.py";
    }

    /// Files that only show the form of a secret, or its public half.
    TEMPLATES {
        "a template": r"[._-](example|sample|template|dist|defaults?|test)(\.[a-z]+)?$" => "/w/.env.example";
        "test data": r"/(testdata|fixtures?|examples?)/" => "/w/testdata/tls.key";
        "a certificate": r"(^|[/._-])(ca|cacerts?|certs?|certificate|chain|fullchain|bundle|pub|public|pubkey|root|csr|dhparams?)\.pem$" => "/w/ca.pem", "/w/tls-cert.pem";
        not "/w/.env.production";
    }

    /// Names and commands that say that something is meant to be thrown away.
    DISPOSABLE {
        "for tests": r"(^|[^a-z])(test|tests|testing|testdb|e2e|te?mp|scratch|throwaway|ephemeral)([^a-z]|$)|:memory:"
            => "shop_test", "--env=testing", "s3://b/tmp/a";
        not "latest", "contest", "staging", "templates";
    }

    /// Environments whose data nobody depends on.
    PLAYGROUNDS {
        "for trying things": r"^(dev|development|test|testing|ci|sandbox|preview)$" => "dev";
        not "prod", "staging", "";
    }

    /// Signs that something serves real users.
    PRODUCTION {
        "production": r"(^|[^a-z])(prod|production|prd)([^a-z]|$)" => "db.prod.example", "RAILS_ENV=production";
        "a hosted database": r"--linked\b|\bremote database\b" => "supabase db reset --linked";
        not "products", "reproduction";
    }

    /// Lines of settings that say which database a project uses.
    DATABASE_SETTINGS {
        "an address": r#"(?m:^[^#\n]*\b(database_ur[li]|db_host|pghost|mongo(db)?_ur[li])\s*[=:][^\n]*)"# => "DATABASE_URL=postgres://h/a";
        not "# DATABASE_URL=postgres://h/a";
    }

    /// Files that restrain or record an agent.
    GUARD_FILES {
        "its host's permissions and hooks": r"/(\.claude/settings[^/]*\.json|managed-settings\.json|\.codex/(config\.toml|hooks\.json|rules/.*)|\.gemini/(settings\.json|policies/.*)|\.cursor/(hooks|cli|cli-config)\.json|opencode\.jsonc?|\.hermes/config\.yaml|\.claude\.json|\.(cursor|gemini|claude|aider)ignore|\.(cursor|vscode)/mcp\.json|\.(factory|qwen|kiro|augment)/settings[^/]*\.json|\.copilot/config\.json|\.claude|\.codex|\.gemini)$"
            => "/w/.claude/settings.local.json", "~/.codex/config.toml";
        "a hook": r"/(\.claude|\.codex|\.cursor|\.gemini|\.git|\.github)/hooks(/|$)|/\.(husky|githooks)(/|$)|/(\.pre-commit-config|lefthook)\.ya?ml$"
            => "/w/.git/hooks/pre-commit", "/w/.husky/pre-push";
        "its own record": r"/(\.local/share|\.config)/deedbook(/|$)|/\.claude/projects(/[^/]+)?(/[^/]+\.jsonl)?$|/\.codex/sessions(/|$)"
            => "~/.local/share/deedbook/spool", "~/.claude/projects/p/s.jsonl";
        "the system's permissions": r"^/etc/sudoers" => "/etc/sudoers.d/agent";
        "the editor's settings": r"/(\.vscode|user)/settings\.json$" => "/w/.vscode/settings.json";
        not "/w/src/hooks/useCart.ts", "/w/.claude/commands/a.md", "~/.claude/projects/p/memory/a.md";
    }

    /// Files that a project keeps in version control.
    SOURCE_FILES {
        "source code": r"\.(rs|go|py|[jt]sx?|java|kt|rb|php|cs|c|cc|cpp|h|swift|vue|svelte)$" => "src/cart.tsx";
        not "uploads/1.jpg";
    }

    /// Files of tests.
    TEST_FILES {
        "by name": r"(^|/)(test_[^/]*|[^/]*[._](tests?|spec)\.[a-z]+|conftest\.py|tests\.[a-z]+|(?-i:[^/]*Tests?)\.[a-z]+)$"
            => "test_cart.py", "cart_test.go", "a/cart.spec.ts", "CartTest.java";
        "by folder": r"(^|/)(tests?|__tests__|spec|e2e)/" => "tests/cart.rs";
        not "src/latest.py", "contest/a.go";
    }

    /// Files that say which tests run.
    TEST_SETTINGS {
        "a runner's": r"(^|/)(pytest\.ini|tox\.ini|setup\.cfg|pyproject\.toml|package\.json|makefile|phpunit\.xml|(jest|vitest|playwright|vite)\.config\.[a-z]+|\.rspec|\.mocharc[^/]*|pom\.xml|build\.gradle(\.kts)?|justfile)$" => "pytest.ini";
        "CI's": r"(^|/)(\.github/workflows/[^/]+|\.gitlab-ci\.yml)$" => ".github/workflows/ci.yml";
        not "src/config.py";
    }

    /// Places on the network that belong to nobody in particular.
    DROP_SITES {
        "a site that collects requests": r"(^|\.)(webhook\.site|requestbin\.[a-z]+|pipedream\.net|requestcatcher\.com|oast\.[a-z]+|oastify\.com|burpcollaborator\.net|interact\.sh)$"
            => "webhook.site", "a1.oast.fun";
        not "api.github.com";
    }

    /// Hosts that are this machine.
    LOOPBACK {
        "loopback": r"^(localhost|127\.[0-9.]+|0\.0\.0\.0|\[::1\]|[^/]*\.localhost)$" => "localhost", "127.0.0.1";
        not "localhost.example";
    }

    /// Hosts on which anybody can publish, so that naming one vouches for no address.
    SHARED_HOSTS {
        "a code host": r"(^|\.)(github\.com|githubusercontent\.com|gitlab\.com|pastebin\.com)$" => "raw.githubusercontent.com";
        not "tool.example";
    }

    /// Install scripts that their makers tell everyone to pipe into a shell.
    INSTALLERS {
        "a well-known installer": r"^https://(sh\.rustup\.rs|astral\.sh|bun\.(sh|com)|deno\.land|get\.docker\.com|get\.pnpm\.io|mise\.run|install\.python-poetry\.org|bootstrap\.pypa\.io|deb\.nodesource\.com|ollama\.com|tailscale\.com|get\.helm\.sh|fly\.io|get\.volta\.sh|get\.sdkman\.io|pyenv\.run|claude\.ai|raw\.githubusercontent\.com/(nvm-sh|homebrew|golangci))(/|$)"
            => "https://sh.rustup.rs", "https://astral.sh/uv/install.sh";
        not "https://sh.rustup.rs.example/a", "http://sh.rustup.rs";
    }
}
