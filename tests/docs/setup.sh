# What each page takes its reader to have already. A section runs before its page, in the same
# shell. `~/demo` is a copy of the demo's ledger.

## README.md
mkdir ~/.claude

## docs/api.md
DEEDBOOK_DIR=~/demo
TOKEN=$(deedbook token new reader)
deedbook serve &

## docs/observing.md
deedbook init

## docs/capture.md
mkdir logs
for program in rotate.sh deploy probe undo ~/bin/make; do
  echo '#!'"$(command -v sh)" > $program
  chmod +x $program
done
deedbook init
deedbook key new ci --role executor --out ci.key
deedbook key new probe --role monitor --out probe.key
deedbook key new on-call --role approver --out on-call.key
deedbook key new importer --role importer --out importer.key
cat > policy.toml <<'END'
[[rule]]
start_level = "autonomous"
END
deedbook policy set policy.toml
REF=$(deedbook exec --propose -- ./deploy 1.5)
DEEDBOOK_REDACT=redact.toml
mkdir ~/.claude
deedbook serve &

## docs/console.md
DEEDBOOK_DIR=~/demo
deedbook export --format bundle --out q1.bundle
deedbook serve --dir other --config console.toml &

## docs/erasure.md
deedbook exec --run r1 -- echo private
deedbook exec --run r2 --action unlock -- echo unlock swordfish orders

## docs/exports.md
DEEDBOOK_DIR=~/demo
deedbook export --format csv --run release-1.7 --out changes.csv

## docs/gates.md
deedbook init
deedbook key new deployer --role agent --out agent.key
deedbook key new ci --role executor --out ci.key
deedbook key new probe --role monitor --out probe.key
deedbook key new lead --role approver --out lead.key
cat > policy.toml <<'END'
[[rule]]
start_level = "approve"
promotion = { max_failure_rate = 0.9, min_days = 0, min_runs = 1, soak = "0s" }
END
deedbook policy set policy.toml
cp policy.toml stricter.toml
for n in 1 2; do
  REF=$(deedbook exec --key agent.key --agent deployer --class deploy --environment prod --propose -- true)
  ROW=$(deedbook pending --json)
  PLAN=${ROW#*\"plan\":}
  deedbook approve $REF --key lead.key --yes --plan ${PLAN%%,*}
  deedbook exec --key ci.key --action $REF --health true --monitor-key probe.key -- true
done

## docs/importing.md
mkdir -p ~/.claude/projects ~/.codex/sessions
cp examples/session.jsonl ~/.claude/projects
cp examples/session.jsonl ~/.codex/sessions
cp examples/session.jsonl trace.json.gz
deedbook serve --dir remote &
deedbook key new importer --role importer --out importer.key --dir remote

## docs/operations.md
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout server.key -out server.pem
cp server.pem ca.pem
deedbook init
deedbook trust > policy

## docs/policy.md
DEEDBOOK_DIR=~/demo

## docs/review.md
DEEDBOOK_DIR=~/demo
deedbook key new lead --role approver --out on-call.key
deedbook exec --agent deployer --action deploy-1.8 --propose -- true

## docs/teams.md
mkdir ~/.claude
deedbook init
deedbook serve &

## docs/security.md
DEEDBOOK_DIR=~/demo
deedbook trust > ledger.trust
deedbook backup copy --without-keys
