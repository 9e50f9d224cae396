//! Label selectors as kubectl's `-l` takes them.

use remuda_model::api::{Operator, Requirement, Selector};

use remuda_document::kubernetes::{label_key, label_value};
use remuda_document::problem::{Diagnostic, harmless, quoted};

/// Reads `tier=web,zone in (a,b),!spot`. An empty text selects everything.
pub fn parse_selector(text: &str) -> Result<Selector, String> {
    let mut selector = Selector::default();
    if text.trim().is_empty() {
        return Ok(selector);
    }
    let mut in_set = false;
    let ends_term = |c: char| {
        in_set = c == '(' || (in_set && c != ')');
        c == ',' && !in_set
    };
    for term in text.split(ends_term) {
        let each = requirement(term.trim()).map_err(|diagnostic| {
            harmless(&format!("{}: {}", diagnostic.message, diagnostic.fix))
        })?;
        match (each.operator, each.values.as_slice()) {
            (Operator::In, [value]) if !selector.labels.contains_key(&each.key) => {
                selector.labels.insert(each.key, value.clone());
            }
            _ => selector.expressions.push(each),
        }
    }
    Ok(selector)
}

fn requirement(term: &str) -> Result<Requirement, Diagnostic> {
    let malformed = || {
        let forms =
            "write `key=value`, `key!=value`, `key in (a,b)`, `key notin (a,b)`, `key` or `!key`";
        Diagnostic::new(
            format!("{} is not a condition on a label", quoted(term)),
            forms,
        )
    };
    let (negated, rest) = term
        .strip_prefix('!')
        .map_or((false, term), |rest| (true, rest.trim_start()));
    let (key, rest) = rest.split_at(
        rest.find(|c: char| c.is_whitespace() || "=!<>()".contains(c))
            .unwrap_or(rest.len()),
    );
    let (operator, values) = match (negated, rest.trim_start()) {
        _ if key.is_empty() => return Err(malformed()),
        (true, "") => (Operator::DoesNotExist, Vec::new()),
        (false, "") => (Operator::Exists, Vec::new()),
        (true, _) => return Err(malformed()),
        (false, rest) => comparison(rest).ok_or_else(malformed)?,
    };
    label_key(key)?;
    for value in &values {
        label_value(value)?;
        if matches!(operator, Operator::Gt | Operator::Lt) && value.parse::<i64>().is_err() {
            return Err(Diagnostic::new(
                format!("{} is not a number", quoted(value)),
                "`<` and `>` compare whole numbers",
            ));
        }
    }
    Ok(Requirement {
        key: key.to_owned(),
        operator,
        values: values.into_iter().map(str::to_owned).collect(),
    })
}

fn comparison(text: &str) -> Option<(Operator, Vec<&str>)> {
    use Operator::{Gt, In, Lt, NotIn};
    let signs = [("==", In), ("=", In), ("!=", NotIn), (">", Gt), ("<", Lt)];
    let single = signs
        .into_iter()
        .find_map(|(sign, operator)| Some((operator, vec![text.strip_prefix(sign)?.trim()])));
    single.or_else(|| {
        [("in", In), ("notin", NotIn)]
            .into_iter()
            .find_map(|(word, operator)| {
                let set = text
                    .strip_prefix(word)?
                    .trim_start()
                    .strip_prefix('(')?
                    .strip_suffix(')')?;
                Some((operator, set.split(',').map(str::trim).collect()))
            })
    })
}
