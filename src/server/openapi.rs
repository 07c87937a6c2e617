//! The OpenAPI document, made from the same types that the routes answer with.

use deedbook_query::{
    Answer, Query, Question,
    answers::{QuestionVisitor, for_each_question},
    erasure::{ErasurePlan, ErasureRequest},
};
use deedbook_store::LogView;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::verify::Verdict;

const FILTERS: &str = "agent run class environment since until";
const TEXT: &str = "text/plain";
const JSON: &str = "application/json";

/// Describes every route.
pub(super) fn document() -> Value {
    let mut document = Document::new();
    for_each_question(&mut document);
    document.finish()
}

struct Document {
    generator: SchemaGenerator,
    /// The schema of each parameter, by name.
    parameters: Value,
    paths: Map<String, Value>,
}

fn in_query(name: &str, is_required: bool, schema: &Value) -> Value {
    json!({"name": name, "in": "query", "required": is_required, "schema": schema})
}

impl QuestionVisitor for Document {
    fn visit<Q: Question>(&mut self) {
        let mut parameters = Vec::new();
        for parameter in Q::PARAMETERS.iter() {
            let name = parameter.name();
            parameters.push(in_query(
                name,
                Q::PARAMETERS.requires(parameter),
                &self.parameters[name],
            ));
        }
        let path = format!("/v1/{}", Q::NAME);
        self.add_json::<Answer<Q>>(("get", &path), Q::SUMMARY)["parameters"] = parameters.into();
    }
}

impl Document {
    fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12().for_serialize();
        settings.definitions_path = "/components/schemas".into();
        let mut generator = settings.into_generator();
        let parameters = Query::json_schema(&mut generator).to_value()["properties"].take();
        Self { generator, parameters, paths: Map::new() }
    }

    /// Returns the operation, so that the caller can say what is special about it.
    fn add(
        &mut self,
        (method, path): (&str, &str),
        summary: &str,
        (media_type, schema): (&str, Value),
    ) -> &mut Value {
        let error = json!({JSON: {"schema": {"$ref": "#/components/schemas/Error"}}});
        let id = path.strip_prefix("/v1/").map_or_else(|| format!("root{path}"), String::from);
        let item = self.paths.entry(path).or_insert(Value::Null);
        item[method] = json!({
            "operationId": id.replace("/{path}", "").replace(['/', '.'], "_"),
            "summary": summary,
            "responses": {
                "200": {"description": summary, "content": {media_type: {"schema": schema}}},
                "default": {"description": "An error", "content": error},
            },
        });
        &mut item[method]
    }

    fn add_text(&mut self, path: &str, summary: &str) -> &mut Value {
        self.add(("get", path), summary, (TEXT, json!({"type": "string"})))
    }

    fn add_json<T: JsonSchema>(&mut self, route: (&str, &str), summary: &str) -> &mut Value {
        let schema = self.generator.subschema_for::<T>().to_value();
        self.add(route, summary, (JSON, schema))
    }

    fn add_exports(&mut self) {
        let text = json!({"type": "string"});
        let formats = json!({"type": "string", "enum": ["bundle", "csv", "jsonl", "ocsf", "html"]});
        let filters = FILTERS.split(' ').chain(["resource", "opaque"]);
        let filters = filters.map(|name| in_query(name, false, &self.parameters[name]));
        let switch = json!({"type": "boolean"});
        let switches = ["complete", "zip"].map(|name| in_query(name, false, &switch));
        let format = in_query("format", true, &formats);
        let parameters = [format].into_iter().chain(filters).chain(switches).collect();
        let summary = "An export, which is recorded in the ledger";
        self.add(("get", "/v1/export"), summary, ("*/*", json!({})))["parameters"] = parameters;
        self.add_text("/v1/export/manifest", "An export's signed manifest")["parameters"] =
            json!([in_query("sha256", true, &text), in_query("id", false, &text)]);
    }

    fn add_erasure_plan(&mut self) {
        // What is read may leave out fields that what is written has.
        let mut settings = SchemaSettings::draft2020_12().for_deserialize();
        settings.inline_subschemas = true;
        let request = settings.into_generator().subschema_for::<ErasureRequest>();
        let summary = "What an erasure would reach. It changes nothing";
        self.add_json::<ErasurePlan>(("post", "/v1/erasures/plan"), summary)["requestBody"] =
            json!({"required": true, "content": {JSON: {"schema": request}}});
    }

    fn add_proofs(&mut self) {
        let number = json!({"type": "integer", "minimum": 0});
        self.add_text("/v1/checkpoint", "The latest signed checkpoint");
        self.add_text("/v1/trust", "A trust file with the log keys");
        self.add_text("/v1/prove", "A proof of one record, or of consistency")["parameters"] =
            json!(["index", "from", "to"].map(|name| in_query(name, false, &number)));
        self.add_json::<LogView>(("get", "/v1/log"), "The log keys and cosigned checkpoints");
        self.add_json::<Verdict>(("get", "/v1/verify"), "The server's verdict on its own files");
        self.add_text("/checkpoint", "The latest signed checkpoint, where C2SP clients look");
        let tile = ("application/octet-stream", json!({}));
        self.add(("get", "/tile/{path}"), "A C2SP tile or entry bundle", tile)["parameters"] = json!([{
            "name": "path", "in": "path", "required": true, "schema": {"type": "string"},
            "description": "As in c2sp.org/tlog-tiles, such as `0/x001/234`, with its slashes unescaped",
        }]);
    }

    /// OTLP defines these bodies, those of errors too.
    fn add_telemetry(&mut self) {
        let content = json!({JSON: {"schema": {"type": "object"}}, "application/x-protobuf": {}});
        for signal in ["traces", "logs"] {
            let summary = format!("Receives OTLP {signal}. It needs a write token");
            let operation =
                self.add(("post", &format!("/v1/{signal}")), &summary, (JSON, json!({})));
            operation["requestBody"] = json!({"required": true, "content": content});
            for status in ["200", "default"] {
                operation["responses"][status]["content"] = content.clone();
            }
        }
    }

    fn add_upkeep(&mut self) {
        let metrics = ("application/openmetrics-text", json!({"type": "string"}));
        self.add(("get", "/metrics"), "The server's metrics", metrics);
        self.add_text("/healthz", "Whether the server is up")["security"] = json!([]);
        self.add_text("/readyz", "Whether it is storing batches")["security"] = json!([]);
        let document = (JSON, json!({"type": "object"}));
        self.add(("get", "/v1/openapi.json"), "This document", document)["security"] = json!([]);
    }

    fn finish(mut self) -> Value {
        self.add_exports();
        self.add_erasure_plan();
        self.add_proofs();
        self.add_telemetry();
        self.add_upkeep();
        let text = json!({"type": "string"});
        let mut schemas = self.generator.take_definitions(true);
        let error = json!({"error": text, "code": text, "next_step": {"type": ["string", "null"]}, "reason": text});
        schemas.insert(
            "Error".into(),
            json!({"type": "object", "properties": error, "required": ["error", "code"]}),
        );
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Deedbook", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        })
    }
}
