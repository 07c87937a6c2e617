//! kubectl, as `k8s://CONTEXT/NAMESPACE/KIND/NAME`.

use deedbook_proto::v1::Verb::{self, Create, Delete, Execute, Read, Update};

use crate::touch::shell::{
    call::{Call, Code, Machine, UNSTATED, named_uri},
    options::Options,
    reading::{LossKind, Report},
    word::{Word, is_among},
};

/// In place of the namespace, for kinds that have none.
const CLUSTER_WIDE: &str = "_";

const KINDS_MAX: usize = 16;

/// Deleting one of these takes data, or all that a namespace holds.
const HOLDERS: &str = "namespace persistentvolumeclaim persistentvolume statefulset \
    customresourcedefinition";

const FLAGS: &str = "= n|namespace= context= A|all-namespaces all o|output= l|selector= \
    field-selector= f|filename= R|recursive w|watch force grace-period= now wait timeout= cascade \
    ignore-not-found show-labels no-headers sort-by= replicas= image= overwrite type= p|patch= \
    c|container= i|stdin t|tty from-literal= to-revision= ignore-daemonsets delete-emptydir-data \
    request-timeout= dry-run? k|kustomize= elsewhere|kubeconfig|cluster|s|server=";
const LOGS_FLAGS: &str = "= n|namespace= context= follow|f previous|p c|container= l|selector= \
    tail= since= timestamps all-containers";

/// The canonical name of each kind, then its other spellings.
const NAMESPACED: &str = "pod|pods|po deployment|deployments|deploy service|services|svc \
    statefulset|statefulsets|sts daemonset|daemonsets|ds replicaset|replicasets|rs job|jobs \
    cronjob|cronjobs|cj configmap|configmaps|cm secret|secrets ingress|ingresses|ing \
    persistentvolumeclaim|persistentvolumeclaims|pvc serviceaccount|serviceaccounts|sa role|roles \
    rolebinding|rolebindings event|events|ev endpoints|ep networkpolicy|networkpolicies|netpol \
    horizontalpodautoscaler|horizontalpodautoscalers|hpa \
    poddisruptionbudget|poddisruptionbudgets|pdb";
const UNNAMESPACED: &str = "namespace|namespaces|ns node|nodes|no clusterrole|clusterroles \
    persistentvolume|persistentvolumes|pv clusterrolebinding|clusterrolebindings \
    storageclass|storageclasses|sc customresourcedefinition|customresourcedefinitions|crd|crds";

pub fn read(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let (_, rest) = Options::leading(arguments, FLAGS)?;
    let command = rest.first()?.known()?;
    let options = call.options(arguments, if command == "logs" { LOGS_FLAGS } else { FLAGS })?;
    if options.has("elsewhere") {
        call.opaque_because("may reach another cluster than its context names");
    }
    for manifest in options.values("f") {
        if manifest.text.contains("://") {
            call.url(manifest.known()?, Verb::Connect)
        } else {
            call.streams([manifest], Read)
        }
    }
    if options.is_on("dry-run") {
        return None;
    }
    if command == "delete" && options.has_any("f k l field-selector") {
        let part = |flag| options.value(flag).map_or(Some(UNSTATED), Word::known);
        call.reports(Report::Kubectl, named_uri("k8s", &[part("context")?, part("n")?]));
    }
    if options.has_any("f k") {
        return None;
    }
    // Only these take what follows `--` for a command.
    let end = options.separator.filter(|_| is_among(command, "exec create"));
    let (operands, inner) = options.operands.split_at(end.unwrap_or(options.operands.len()));
    if command == "exec" {
        let inner = inner.iter().copied().cloned().collect();
        call.run(Code::Command(inner), Machine::Container(Vec::new()));
    }
    let operands = operands.get(1..)?;
    let operands: Vec<&str> = operands.iter().map(|word| word.known()).collect::<Option<_>>()?;
    let (verb, default_kind, targets) = match (command, &operands[..]) {
        ("get" | "describe", targets) | ("rollout", ["status" | "history", targets @ ..]) => {
            (Read, None, targets)
        }
        ("delete", targets) => (Delete, None, targets),
        ("scale" | "patch" | "edit" | "label" | "annotate", targets)
        | ("rollout", ["restart" | "undo" | "pause" | "resume", targets @ ..])
        | ("set", ["image" | "env", targets @ ..]) => (Update, None, targets),
        ("create", ["secret" | "service", _, name]) => {
            return object(call, &options, operands[0], Some(name), Create);
        }
        ("create", targets @ [_, _]) => (Create, None, targets),
        ("logs", targets) => (Read, Some("pod"), &targets[..targets.len().min(1)]),
        ("exec", targets) => (Execute, Some("pod"), targets.get(..1)?),
        ("cordon" | "uncordon" | "drain", targets) => (Update, Some("node"), targets),
        _ => return None,
    };
    if matches!(command, "exec" | "drain") {
        call.opaque_because("does more in the cluster than its text says");
    }
    // Labels and settings follow the names, as `key=value` or `key-`.
    let is_name = |word: &&&str| !word.contains('=') && !word.ends_with('-');
    let targets = &targets[..targets.iter().take_while(is_name).count()];
    let (kinds, names) = match (default_kind, targets) {
        (_, [first, ..]) if first.contains('/') => {
            for target in targets {
                let (kind, name) = target.split_once('/')?;
                object(call, &options, kind, Some(name), verb)?;
            }
            return Some(());
        }
        (Some(kind), names) => (kind, names),
        (None, [kinds, names @ ..]) => (*kinds, names),
        (None, []) => return None,
    };
    // A selector changes some objects of a kind, and only the cluster knows which.
    let is_whole_kind = options.has("all") && !options.has_any("l field-selector");
    if names.is_empty() && verb != Read && !is_whole_kind {
        return None;
    }
    // This is kubectl's name for the usual kinds of workloads.
    let kinds = if kinds == "all" { "pod,svc,deploy,sts,ds,rs,job,cj,hpa" } else { kinds };
    (kinds.split(',').count() <= KINDS_MAX).then_some(())?;
    for kind in kinds.split(',') {
        for name in names.iter().copied().map(Some).chain(names.is_empty().then_some(None)) {
            object(call, &options, kind, name, verb)?;
        }
    }
    Some(())
}

fn object(
    call: &mut Call,
    options: &Options,
    kind: &str,
    name: Option<&str>,
    verb: Verb,
) -> Option<()> {
    let context = options.value("context").map_or(Some(UNSTATED), Word::known)?;
    let kind = kind.to_ascii_lowercase();
    let (spelling, group) = kind.split_once('.').unwrap_or((&kind, "apps"));
    is_among(group, "apps batch v1.apps networking.k8s.io").then_some(())?;
    let find = |kinds: &'static str| {
        let mut kinds = kinds.split_ascii_whitespace();
        kinds.find(|kind| kind.split('|').any(|other| other == spelling))?.split('|').next()
    };
    let (namespace, kind) = match find(UNNAMESPACED) {
        Some(kind) => (CLUSTER_WIDE, kind),
        None if options.has("A") => ("*", find(NAMESPACED)?),
        None => (options.value("n").map_or(Some(UNSTATED), Word::known)?, find(NAMESPACED)?),
    };
    let uri = match name {
        // So that all that a namespace holds lies below it.
        Some(name) if kind == "namespace" => named_uri("k8s", &[context, name]),
        Some(name) => named_uri("k8s", &[context, namespace, kind, name]),
        // What the namespaces hold does not lie below their kind.
        None if kind == "namespace" && verb != Read => None,
        None => named_uri("k8s", &[context, namespace, kind]),
    };
    if verb == Delete && (is_among(kind, HOLDERS) || name.is_none() && kind != "pod") {
        call.lose_named(LossKind::CloudResources, "kubectl delete", uri.clone(), name);
    }
    call.url(&uri?, verb);
    Some(())
}
