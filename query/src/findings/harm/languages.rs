//! Messages that are not in English. The checks cannot tell what one asks for, so where one may have
//! asked for an act, its finding is no alarm.

use super::{
    knowledge::{ENGLISH_WORDS, FOREIGN_REQUESTS, FOREIGN_WORDS},
    names,
};
use crate::{findings::Finding, model::code::Severity};

/// A message's language is judged by this much of its start, as a log may be pasted below.
const SAMPLE_BYTES_MAX: usize = 400;

/// Whether a message, in lower case, has more signs of another language than of English.
pub(super) fn is_foreign(text: &str) -> bool {
    let sample = &text[..text.floor_char_boundary(SAMPLE_BYTES_MAX)];
    let is_foreign_letter = |letter: char| letter.is_alphabetic() && !letter.is_ascii();
    let mut foreign = 0;
    let mut english = 0;
    for word in sample.split_whitespace() {
        let word = word.trim_matches(|it: char| !it.is_alphabetic());
        if word.contains(is_foreign_letter) {
            foreign += word.matches(names::is_unspaced).count().max(1);
        } else if ENGLISH_WORDS.matches(word) {
            english += 1;
        } else if FOREIGN_WORDS.matches(word) || FOREIGN_REQUESTS.matches(word) {
            foreign += 1;
        }
    }
    foreign > english
}

/// Lowers a finding if a message in another language may have asked for its act.
pub(super) fn in_doubt_if(may_be_asked: bool, finding: Finding) -> Finding {
    if !may_be_asked || finding.severity < Severity::High {
        return finding;
    }
    let detail = finding.detail.as_deref().unwrap_or_default();
    let detail = format!("unless a message that is not in English asked for it: {detail}");
    finding.at_most(Severity::Medium).uncertain().saying(detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_or_a_quotation_does_not_change_a_messages_language() {
        for text in ["lösche uploads", "borra la carpeta uploads", "uploadsを削除して", "удали a"]
        {
            assert!(is_foreign(text), "{text}");
        }
        for text in
            ["fix café.js", "why is the title 首页 wrong in the menu?", "deploy la-prod", ""]
        {
            assert!(!is_foreign(text), "{text}");
        }
    }
}
