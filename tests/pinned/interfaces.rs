//! The commands and flags, the OpenAPI document and the protobuf schema. Wording is left out.

use std::fs;

use clap::{Arg, ArgAction, Command};
use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorSet};
use serde_json::{Map, Value, json};

use super::snapshot::{DEMANDS, assert_pinned, breaks, set};
use crate::support::{files::in_repository, home::Home};

/// Without the fields that say nothing, so that gaining one is an addition.
fn stated(mut object: Value) -> Value {
    let is_empty = |value: &Value| [json!(null), json!(false), json!({})].contains(value);
    object.as_object_mut().unwrap().retain(|_, value| !is_empty(value));
    object
}

/// Each command under its whole name, such as `key new`.
fn commands(name: &str, command: &Command) -> Vec<(String, Command)> {
    let below = command
        .get_subcommands()
        .flat_map(|below| commands(format!("{name} {}", below.get_name()).trim_start(), below));
    [(name.to_owned(), command.clone())].into_iter().chain(below).collect()
}

pub fn leaf_commands() -> Vec<String> {
    let all = commands("", &deedbook::cli::definition()).into_iter();
    all.filter(|(_, command)| !command.has_subcommands()).map(|(name, _)| name).collect()
}

fn flag(arg: &Arg) -> Value {
    let values = arg.get_possible_values();
    let takes_value = arg.get_action().takes_values();
    stated(json!({
        "takes": if takes_value { "a value" } else { "nothing" },
        "repeats": matches!(arg.get_action(), ArgAction::Append),
        "global": arg.is_global_set(),
        "short": arg.get_short(),
        "aliases": set(arg.get_all_aliases().unwrap_or_default()),
        "variable": arg.get_env().map(|name| name.to_str()),
        "default": arg.get_default_values().first().map(|value| value.to_str()),
        "values": set(values.iter().filter(|_| takes_value).map(|value| value.get_name())),
    }))
}

fn flags(command: &Command) -> Value {
    let name = |arg: &Arg| match command.get_positionals().position(|it| it == arg) {
        Some(position) => format!("argument {}", position + 1),
        None => format!("--{}", arg.get_long().unwrap()),
    };
    let mut flags: Value = command.get_arguments().map(|arg| (name(arg), flag(arg))).collect();
    let required = command.get_arguments().filter(|arg| arg.is_required_set()).map(name);
    let groups = command.get_groups().filter(|group| group.is_required_set());
    flags[DEMANDS] = set(required.chain(groups.map(|group| format!("a {}", group.get_id()))));
    flags["aliases"] = set(command.get_all_aliases());
    stated(flags)
}

fn command_line(root: &Command) -> Value {
    let all = commands(root.get_name(), root).into_iter();
    all.map(|(name, command)| (name, flags(&command))).collect()
}

#[test]
fn commands_and_flags() {
    let mut all = command_line(&deedbook::cli::definition());
    let migrate = all.as_object_mut().unwrap().shift_remove("deedbook migrate");
    assert_pinned("commands", &all);
    if cfg!(feature = "cluster") {
        assert_pinned("commands-of-cluster", &json!({"deedbook migrate": migrate}));
    }
}

#[test]
fn a_changed_flag_breaks_and_a_new_one_does_not() {
    let with = |arg: Arg| command_line(&Command::new("c").arg(arg));
    let arg = || Arg::new("a").long("a").value_parser(["x", "y"]).default_value("x");
    let pinned = with(arg());
    for changed in [
        arg().long("b"),
        arg().value_parser(["x"]),
        arg().default_value("y"),
        arg().required(true),
        arg().action(ArgAction::SetTrue),
    ] {
        assert!(breaks(&pinned, &with(changed.clone())), "{changed:?}");
    }
    assert!(!breaks(&pinned, &with(arg().short('a').value_parser(["x", "y", "z"]).help("new"))));
}

pub fn descriptors() -> FileDescriptorSet {
    FileDescriptorSet::decode(deedbook::proto::DESCRIPTORS).unwrap()
}

fn add_types(
    all: &mut Map<String, Value>,
    scope: &str,
    messages: &[DescriptorProto],
    enums: &[EnumDescriptorProto],
) {
    for it in enums {
        let values = it.value.iter().map(|value| (value.name(), value.number()));
        all.insert(format!("enum {scope}.{}", it.name()), values.collect());
    }
    for message in messages {
        let fields = message.field.iter().map(|field| {
            let oneof = field.oneof_index.map(|at| message.oneof_decl[at as usize].name());
            let (label, kind) = (field.label().as_str_name(), field.r#type().as_str_name());
            let words = [label, kind, field.type_name(), field.name(), oneof.unwrap_or_default()];
            let words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
            (field.number().to_string(), words.join(" "))
        });
        let name = format!("{scope}.{}", message.name());
        all.insert(format!("message {name}"), fields.collect());
        add_types(all, &name, &message.nested_type, &message.enum_type);
    }
}

fn protobuf(schema: &FileDescriptorSet) -> Value {
    let mut all = Map::new();
    for file in &schema.file {
        let mut types = Map::new();
        add_types(&mut types, file.package(), &file.message_type, &file.enum_type);
        for service in &file.service {
            let side = |streams, name| format!("{}{name}", if streams { "stream " } else { "" });
            let methods = service.method.iter().map(|it| {
                let takes = side(it.client_streaming(), it.input_type());
                (it.name(), format!("{takes} -> {}", side(it.server_streaming(), it.output_type())))
            });
            types.insert(
                format!("service {}.{}", file.package(), service.name()),
                methods.collect(),
            );
        }
        all.insert(file.name().into(), types.into());
    }
    all.into()
}

#[test]
fn the_protobuf_schema() {
    assert_pinned("protobuf", &protobuf(&descriptors()));
}

#[test]
fn a_changed_protobuf_field_breaks_and_a_new_one_does_not() {
    let after = |change: fn(&mut DescriptorProto)| {
        let mut schema = descriptors();
        let mut messages = schema.file.iter_mut().flat_map(|file| &mut file.message_type);
        change(messages.find(|message| message.name() == "Header").unwrap());
        breaks(&protobuf(&descriptors()), &protobuf(&schema))
    };
    assert!(after(|header| drop(header.field.pop())));
    assert!(after(|header| header.field[0].name = Some("edition".into())));
    assert!(after(|header| header.field[0].number = Some(999)));
    assert!(after(|header| header.field[0].r#type = header.field[1].r#type));
    assert!(!after(|header| {
        header.field.push(header.field[0].clone());
        header.field.last_mut().unwrap().number = Some(999);
    }));
}

/// What tells one alternative of a schema from the others, wherever it stands in the list.
fn label(alternative: &Value) -> String {
    let marks = [
        &alternative["const"],
        &alternative["$ref"],
        &alternative["required"][0],
        &alternative["type"],
    ];
    marks
        .into_iter()
        .find(|mark| !mark.is_null())
        .unwrap_or(alternative)
        .to_string()
        .replace('"', "")
}

/// A required field is a promise in an answer, and a demand in a request.
fn openapi(value: &Value, is_request: bool) -> Value {
    let Value::Object(fields) = value else { return value.clone() };
    let (mut kept, below) = (Map::new(), |value| openapi(value, is_request));
    for (key, value) in fields {
        let items = value.as_array().into_iter().flatten();
        let (key, value) = match (&key[..], value) {
            ("description" | "summary" | "title" | "version", Value::String(_)) => continue,
            ("requestBody", _) => (&key[..], openapi(value, true)),
            ("required" | "enum", Value::Array(_)) => {
                let key = if is_request && key == "required" { DEMANDS } else { key };
                (key, set(items.map(|item| item.to_string().replace('"', ""))))
            }
            ("oneOf" | "anyOf", Value::Array(_)) => {
                (&key[..], items.map(|item| (label(item), below(item))).collect())
            }
            ("parameters", Value::Array(_)) => {
                let name = |it: &Value| format!("{} in {}", it["name"], it["in"]).replace('"', "");
                let required = items.clone().filter(|it| it["required"] == true);
                kept.insert(DEMANDS.into(), set(required.map(name)));
                (&key[..], items.map(|it| (name(it), openapi(&it["schema"], true))).collect())
            }
            _ => (&key[..], below(value)),
        };
        kept.insert(key.into(), value);
    }
    kept.into()
}

fn served_document() -> Value {
    Home::empty().serve("").json("/v1/openapi.json", "")
}

#[test]
fn the_openapi_document() {
    let document = served_document();
    assert_pinned("openapi", &openapi(&document, false));

    // Questions are routed and described in one step. The other routes are written out.
    for source in ["src/server/api.rs", "src/server/otlp/http.rs"] {
        let source = fs::read_to_string(in_repository(source)).unwrap();
        let routes: Vec<_> = source.split(".route(\"").skip(1).collect();
        assert!(!routes.is_empty());
        for route in routes.iter().map(|rest| rest.split('"').next().unwrap().replace('*', "")) {
            assert!(document["paths"][&route].is_object(), "{route} is not in the document");
        }
    }
}

#[test]
fn a_changed_route_breaks_and_new_wording_does_not() {
    let document = served_document();
    let after = |pointer: &str, value: Value| {
        let mut changed = document.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        breaks(&openapi(&document, false), &openapi(&changed, false))
    };
    assert!(after("/paths/~1v1~1runs", json!({})));
    assert!(after("/paths/~1v1~1runs/get/parameters/0/name", json!("actor")));
    assert!(after("/paths/~1v1~1runs/get/parameters/0/required", json!(true)));
    assert!(after("/components/schemas/Error/properties/code/type", json!(["string", "null"])));
    assert!(after("/components/schemas/Error/required", json!(["error"])));
    assert!(!after("/components/schemas/Error/required", json!(["next_step", "error", "code"])));
    assert!(!after("/paths/~1v1~1runs/get/summary", json!("Other words")));
}
