//! Consecutive lines of a file, as a tool showed them.

/// What tools put between a line's number and its text.
const SEPARATORS: [&str; 4] = ["→", "\t", "|", ": "];
/// Hosts show no more of a file unless they are asked to.
const SHOWN_LINES_MAX: usize = 2_000;
/// Words with which a host says that it left some of a file out.
const OMISSIONS: [&str; 5] = ["truncated", "more lines", "Showing lines", "clipped>", "omitted"];

/// Some of a file's lines, or all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Excerpt {
    pub text: String,
    pub lines_above: usize,
    pub is_whole: bool,
}

impl Excerpt {
    pub fn whole(text: String) -> Self {
        Self { text, lines_above: 0, is_whole: true }
    }

    /// Reads the output of a call that shows a file. `was_asked_whole` if it named no range.
    pub fn shown_in(output: &str, was_asked_whole: bool) -> Self {
        let mut excerpt = Self::numbered_in(output).unwrap_or_else(|| Self {
            text: [output.strip_suffix('\n').unwrap_or(output), "\n"].concat(),
            // Where a range starts is not known, and git looks anywhere but at the very start.
            lines_above: usize::from(!was_asked_whole),
            is_whole: false,
        });
        excerpt.is_whole = was_asked_whole
            && excerpt.lines_above == 0
            && excerpt.text.lines().count() < SHOWN_LINES_MAX
            && !OMISSIONS.iter().any(|words| output.contains(words));
        excerpt
    }

    /// Reads the numbered lines with which an output begins, perhaps below a heading.
    pub fn numbered_in(output: &str) -> Option<Self> {
        const HEADING_LINES_MAX: usize = 4;
        let heading = output.split('\n').position(|line| numbered(line).is_some())?;
        let mut lines = output.split('\n').skip(heading).map_while(numbered).peekable();
        let first = lines.peek().filter(|_| heading <= HEADING_LINES_MAX)?.0;
        let consecutive =
            lines.enumerate().take_while(|(at, it)| it.0.checked_sub(first) == Some(*at));
        let mut lines: Vec<&str> = consecutive.map(|(_, (_, line))| line).collect();
        // Some hosts number what follows the last line break.
        lines.pop_if(|last| last.is_empty());
        let text = lines.into_iter().flat_map(|line| [line, "\n"]).collect();
        Some(Self { text, lines_above: first.checked_sub(1)?, is_whole: false })
    }
}

/// Splits `  12→text` into its number and its text.
fn numbered(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start_matches(' ');
    let rest = line.trim_start_matches(|it: char| it.is_ascii_digit());
    let number = line[..line.len() - rest.len()].parse().ok()?;
    // A host that pads with zeros puts a space after its bar.
    let padded = rest.strip_prefix("| ").filter(|_| line.starts_with('0'));
    let text = padded.or_else(|| SEPARATORS.iter().find_map(|it| rest.strip_prefix(it)));
    Some((number, text?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hosts_numbered_lines_are_read() {
        for output in [
            "     7→\ta\n     8→\n     9→b\n    10→\n\n<system-reminder>",
            "Here is a snippet:\n7\t\ta\n8\t\n9\tb",
            "<file>\n00007| \ta\n00008| \n00009| b\n</file>",
            "<content>\n7: \ta\n8: \n9: b\n\n(End of file)",
        ] {
            let expected = Excerpt { text: "\ta\n\nb\n".into(), lines_above: 6, is_whole: false };
            assert_eq!(Excerpt::shown_in(output, true), expected, "{output}");
        }
    }
}
