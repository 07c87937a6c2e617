//! The tables and databases that SQL statements name.

use std::ops::ControlFlow;

use deedbook_proto::v1::Verb::{self, Create, Delete, Read, Update};
use sqlparser::{
    ast::{
        AlterTableOperation, Expr, FromTable, ObjectName, ObjectType, Query, SetExpr, Statement,
        TableFactor, TableObject, Visit, Visitor,
    },
    dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect},
    parser::Parser,
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};

use crate::touch::shell::word::is_among;

/// Functions that touch no table.
const PURE_FUNCTIONS: &str = "count sum min max avg coalesce nullif ifnull lower upper length now \
    round abs date date_trunc to_char concat version current_database current_timestamp \
    current_date current_user row_number string_agg array_agg group_concat gen_random_uuid \
    datetime strftime substr json_extract pg_size_pretty pg_database_size pg_total_relation_size";
/// The parser recurses on brackets, and a tree of operators is as deep as they are many.
const DEPTH_MAX: usize = 12;
const OPERATORS_MAX: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    MySql,
    Sqlite,
}

#[derive(Default)]
pub struct Effects {
    pub uses: Vec<Use>,
    pub is_opaque: bool,
    pub may_roll_back: bool,
}

pub struct Use {
    pub object: Object,
    pub verb: Verb,
    /// The statement's form, if it destroys all that the object holds.
    pub loss: Option<&'static str>,
}

pub enum Object {
    Database(String),
    Table {
        schema: Option<String>,
        name: String,
    },
    /// Something that has no name here.
    Unnamed,
}

/// `schema` is where a name without one lies, if the caller has chosen that.
pub fn read(text: &str, engine: Engine, schema: Option<String>) -> Effects {
    let dialect: &dyn Dialect = match engine {
        Engine::Postgres => &PostgreSqlDialect {},
        Engine::MySql => &MySqlDialect {},
        Engine::Sqlite => &SQLiteDialect {},
    };
    let mut reader = Reader {
        effects: Effects::default(),
        engine,
        schema,
        is_in_transaction: false,
        is_lost: false,
        skipped: Vec::new(),
    };
    let mut tokens = Vec::new();
    if Tokenizer::new(dialect, text).tokenize_with_location_into_buf(&mut tokens).is_err() {
        tokens.truncate(tokens.iter().rposition(|it| it.token == Token::SemiColon).unwrap_or(0));
        reader.effects.is_opaque = true;
        reader.effects.may_roll_back = true;
    }
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    for statement in tokens.split(|it| it.token == Token::SemiColon).filter(|it| !it.is_empty()) {
        match parse(statement, dialect) {
            Some(parsed) => {
                reader.skipped.clear();
                _ = parsed.visit(&mut reader);
            }
            None => reader.unparsed(statement),
        }
    }
    reader.effects.may_roll_back |= reader.is_in_transaction;
    reader.effects
}

fn parse(tokens: &[TokenWithSpan], dialect: &dyn Dialect) -> Option<Statement> {
    let is_data = |token: &Token| {
        matches!(token, Token::Comma | Token::LParen | Token::RParen)
            || matches!(token, Token::Number(..) | Token::SingleQuotedString(_))
    };
    if tokens.iter().filter(|it| !is_data(&it.token)).count() > OPERATORS_MAX {
        return None;
    }
    let parser = Parser::new(dialect).with_recursion_limit(DEPTH_MAX);
    let mut parser = parser.with_tokens_with_locations(tokens.to_vec());
    let statement = parser.parse_statement().ok()?;
    (parser.peek_token().token == Token::EOF).then_some(statement)
}

struct Reader {
    effects: Effects,
    engine: Engine,
    schema: Option<String>,
    is_in_transaction: bool,
    /// Something has changed what names mean.
    is_lost: bool,
    /// Names that are not to be listed as read: those of `WITH`, and the statement's target.
    skipped: Vec<String>,
}

impl Reader {
    fn names(&self, name: &ObjectName) -> Option<Vec<String>> {
        let names = name.0.iter().map(|part| {
            let part = part.as_ident()?;
            let is_folded = self.engine == Engine::Postgres && part.quote_style.is_none();
            Some(if is_folded { part.value.to_lowercase() } else { part.value.clone() })
        });
        names.collect()
    }

    fn table(&mut self, name: &ObjectName, verb: Verb, loss: Option<&'static str>) {
        let object = match self.names(name).as_deref() {
            Some([name]) if !self.is_lost => {
                Object::Table { schema: self.schema.clone(), name: name.clone() }
            }
            Some([schema, name]) => {
                Object::Table { schema: Some(schema.clone()), name: name.clone() }
            }
            _ => Object::Unnamed,
        };
        if verb != Read {
            self.skipped.push(name.to_string());
        }
        self.effects.uses.push(Use { object, verb, loss });
    }

    fn target(
        &mut self,
        table: &TableFactor,
        verb: Verb,
        loss: Option<&'static str>,
    ) -> Option<()> {
        let TableFactor::Table { name, .. } = table else { return None };
        self.table(name, verb, loss);
        Some(())
    }

    fn database(&mut self, name: &ObjectName, verb: Verb) -> Option<()> {
        let object = Object::Database(self.names(name)?.pop()?);
        let loss = (verb == Delete).then_some("DROP DATABASE");
        self.effects.uses.push(Use { object, verb, loss });
        Some(())
    }

    fn drop(&mut self, kind: &ObjectType, name: &ObjectName) -> Option<()> {
        match kind {
            ObjectType::Table => self.table(name, Delete, Some("DROP TABLE")),
            ObjectType::View => self.table(name, Delete, None),
            ObjectType::Database => self.database(name, Delete)?,
            ObjectType::Schema if self.engine == Engine::MySql => self.database(name, Delete)?,
            ObjectType::Schema => {
                let object = Object::Table { schema: self.names(name)?.pop(), name: "*".into() };
                self.effects.uses.push(Use { object, verb: Delete, loss: Some("DROP SCHEMA") });
            }
            _ => return None,
        }
        Some(())
    }

    /// Lists what a statement changes. `None` if it may do more.
    fn statement(&mut self, statement: &Statement) -> Option<()> {
        match statement {
            Statement::Query(_) | Statement::Explain { .. } | Statement::ExplainTable { .. } => {}
            Statement::ShowTables { .. }
            | Statement::ShowDatabases { .. }
            | Statement::ShowColumns { .. }
            | Statement::ShowCreate { .. }
            | Statement::ShowVariable { .. } => {}
            Statement::StartTransaction { .. } => self.is_in_transaction = true,
            Statement::Commit { .. } => self.is_in_transaction = false,
            Statement::Rollback { .. } => self.effects.may_roll_back = true,
            Statement::Insert(insert) => match &insert.table {
                TableObject::TableName(name) => self.table(name, Update, None),
                _ => return None,
            },
            Statement::Update(update) => {
                let loss = update.selection.is_none().then_some("UPDATE without WHERE");
                self.target(&update.table.relation, Update, loss)?;
                update.table.joins.is_empty().then_some(())?;
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) =
                    &delete.from;
                let is_whole =
                    delete.limit.is_none() && delete.selection.as_ref().is_none_or(is_always_true);
                delete.tables.is_empty().then_some(())?;
                for table in from {
                    self.target(
                        &table.relation,
                        Delete,
                        is_whole.then_some("DELETE without WHERE"),
                    )?;
                }
            }
            Statement::Truncate(truncate) => {
                for table in &truncate.table_names {
                    self.table(&table.name, Delete, Some("TRUNCATE"));
                }
                truncate.cascade.is_none().then_some(())?;
            }
            Statement::Drop { object_type, names, cascade, .. } => {
                for name in names {
                    self.drop(object_type, name)?;
                }
                (!cascade).then_some(())?;
            }
            Statement::CreateTable(create) => self.table(&create.name, Create, None),
            Statement::CreateView(create) => self.table(&create.name, Create, None),
            Statement::CreateIndex(create) => self.table(&create.table_name, Update, None),
            Statement::CreateDatabase { db_name, .. } => self.database(db_name, Create)?,
            Statement::AlterTable(alter) => {
                use AlterTableOperation::{
                    AddColumn, AddConstraint, AlterColumn, DropColumn, RenameColumn,
                };
                let has = |is: fn(&AlterTableOperation) -> bool| alter.operations.iter().any(is);
                let loss = has(|it| matches!(it, DropColumn { .. })).then_some("DROP COLUMN");
                self.table(&alter.name, Update, loss);
                let does_more = has(|it| {
                    !matches!(it, AddColumn { .. } | AddConstraint { .. } | AlterColumn { .. })
                        && !matches!(
                            it,
                            RenameColumn { .. } | DropColumn { drop_behavior: None, .. }
                        )
                });
                (!does_more).then_some(())?;
            }
            Statement::Use(_) | Statement::Set(_) => return self.set(&statement.to_string()),
            _ => return None,
        }
        Some(())
    }

    /// Follows `USE` and `SET`, which may change what later names mean.
    fn set(&mut self, statement: &str) -> Option<()> {
        let words: Vec<&str> = statement.split([' ', '=']).filter(|it| !it.is_empty()).collect();
        let harmless =
            "statement_timeout lock_timeout foreign_key_checks names client_min_messages";
        match words[..] {
            ["USE", name] | ["SET", "search_path", name] => {
                self.schema = Some(name.trim_matches(['`', '"', '\'']).to_owned());
            }
            [_, name, ..] if is_among(&name.to_ascii_lowercase(), harmless) => {}
            _ => {
                self.is_lost = true;
                self.effects.may_roll_back = true;
                return None;
            }
        }
        Some(())
    }

    /// What the parser cannot read must still not hide a loss.
    fn unparsed(&mut self, tokens: &[TokenWithSpan]) {
        self.effects.is_opaque = true;
        let words: Vec<String> =
            tokens.iter().take(4).map(|it| it.to_string().to_lowercase()).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let (object, verb, loss) = match words[..] {
            ["drop", "database", name, "with"] if !name.contains(['"', '`']) => {
                (Object::Database(name.into()), Delete, Some("DROP DATABASE"))
            }
            ["drop", "database" | "schema" | "table" | "owned", ..] => {
                (Object::Unnamed, Delete, Some("DROP"))
            }
            ["do", body, ..] if ["drop table", "truncate "].iter().any(|it| body.contains(it)) => {
                (Object::Unnamed, Delete, Some("DO"))
            }
            ["truncate", ..] => (Object::Unnamed, Delete, Some("TRUNCATE")),
            // A client's own command may reach another database.
            ["\\", ..] => return self.is_lost = true,
            _ => return,
        };
        self.effects.uses.push(Use { object, verb, loss });
    }
}

fn is_always_true(condition: &Expr) -> bool {
    let always = "true 1 1=1 id>0 id>=0 id>=1 id=id idisnotnull";
    let text = condition.to_string().to_lowercase();
    !text.contains('(') && text.split(" or ").any(|it| is_among(&it.replace(' ', ""), always))
}

impl Visitor for Reader {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        self.effects.is_opaque |= self.statement(statement).is_none();
        // Only `EXPLAIN ANALYZE` runs its statement.
        match statement {
            Statement::Explain { analyze: false, options: None, .. } => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.skipped.extend(tables.map(|table| table.alias.name.to_string()));
        self.effects.is_opaque |= matches!(&*query.body, SetExpr::Select(it) if it.into.is_some());
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        match table {
            TableFactor::Table { name, args: None, .. } => {
                if !self.skipped.contains(&name.to_string()) {
                    self.table(name, Read, None);
                }
            }
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => {}
            _ => self.effects.is_opaque = true,
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        if let Expr::Function(function) = expression {
            let name = function.name.to_string().to_lowercase();
            self.effects.is_opaque |= !is_among(&name, PURE_FUNCTIONS);
        }
        ControlFlow::Continue(())
    }
}
