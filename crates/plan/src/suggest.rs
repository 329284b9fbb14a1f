//! Messages for mistyped names.

/// Says that there is no `kind` called `name`, with the closest of `known` or, failing that, a list of them.
pub fn unknown<S: AsRef<str>>(kind: &str, name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<String> = known.into_iter().map(|known| known.as_ref().to_owned()).collect();
    let distance = |known: &&String| strsim::damerau_levenshtein(&name.to_lowercase(), &known.to_lowercase());
    let hint = match known.iter().min_by_key(distance) {
        None => String::new(),
        Some(closest) if distance(&closest) <= name.len().div_ceil(3) => format!("; did you mean `{closest}`?"),
        Some(_) => format!("; there are: {}", known.join(", ")),
    };
    format!("there is no {kind} `{name}`{hint}")
}
