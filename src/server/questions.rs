//! The routes that answer questions. There is one for each question that `deedbook_query` lists.

use axum::{
    Json, Router,
    extract::{RawQuery, State},
    response::{IntoResponse, Response},
    routing::get,
};
use deedbook_query::{
    Query, Question,
    answers::{QuestionVisitor, Story, for_each_question},
};

use super::access::{Access, Api, parameters};
use crate::{Result, net::HttpResult};

const PAGE_ROWS: usize = 1_000;
const PAGE_ROWS_MAX: usize = 10_000;

struct Routes(Router<Api>);

impl QuestionVisitor for Routes {
    fn visit<Q: Question>(&mut self) {
        self.0 = std::mem::take(&mut self.0).route(&format!("/v1/{}", Q::NAME), get(answer::<Q>));
    }
}

pub(super) fn routes() -> Router<Api> {
    let mut routes = Routes(Router::new());
    for_each_question(&mut routes);
    routes.0
}

/// Parses the question's parameters, and cuts its page to a size that the server allows.
fn parse<Q: Question>(text: RawQuery) -> Result<Query> {
    // By name first, so that the error for a misspelt one lists only this question's.
    for (name, _) in form_urlencoded::parse(text.0.as_deref().unwrap_or_default().as_bytes()) {
        Q::PARAMETERS.check_name(Q::NAME, &name)?;
    }
    let mut query: Query = parameters(text)?;
    let rows_max = if Q::IS_AGGREGATE { usize::MAX } else { PAGE_ROWS_MAX };
    query.limit = Some(query.limit.unwrap_or(PAGE_ROWS).min(rows_max));
    Ok(query)
}

async fn answer<Q: Question>(
    State(api): State<Api>,
    access: Access,
    text: RawQuery,
) -> HttpResult<Response> {
    let query = parse::<Q>(text)?;
    let is_long = Q::IS_LONG && query.run.is_none();
    let work = move || Ok(Json(Q::answer(access.reader(), &query)?).into_response());
    let response = if Q::NAME == Story::NAME {
        api.workers.brief(work).await?
    } else if is_long {
        api.workers.long(work).await?
    } else {
        api.workers.quick(work).await?
    };
    Ok(response)
}
