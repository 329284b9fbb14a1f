//! Reading an expression.

use super::{Expr, Number};
use std::iter::Peekable;
use std::str::FromStr;

/// Expressions longer than this are refused, which bounds the recursion that reads and evaluates them.
const MAX_TOKENS: usize = 1000;

/// Binary operators, loosest first.
const OPERATORS: [&[&str]; 3] = [&["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
const FUNCTIONS: [(&str, usize); 9] = [
    ("ceil", 1),
    ("floor", 1),
    ("round", 1),
    ("abs", 1),
    ("sqrt", 1),
    ("log2", 1),
    ("min", 2),
    ("max", 2),
    ("within", 3),
];

impl FromStr for Expr {
    type Err = String;

    fn from_str(text: &str) -> Result<Expr, String> {
        let tokens = split(text);
        if tokens.len() > MAX_TOKENS {
            return Err(format!("an expression may have at most {MAX_TOKENS} parts"));
        }
        let tokens = &mut tokens.into_iter().peekable();
        let expr = binary(tokens, 0).and_then(|expr| expect(tokens, None).map(|()| expr));
        expr.map_err(|problem| format!("in `{text}`: {problem}"))
    }
}

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

fn split(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
        let word_end = |from: usize| rest[from..].find(|c| !in_word(c)).map_or(rest.len(), |end| from + end);
        let mut end = match in_word(first) {
            true => word_end(0),
            false if ["**", "<<", ">>"].iter().any(|pair| rest.starts_with(pair)) => 2,
            false => first.len_utf8(),
        };
        let exponent = rest[..end].strip_suffix(['e', 'E']).is_some_and(|digits| digits.parse::<f64>().is_ok());
        if exponent && rest[end..].starts_with(['+', '-']) {
            end = word_end(end + 1);
        }
        tokens.push(&rest[..end]);
        rest = rest[end..].trim_start();
    }
    tokens
}

fn expect(tokens: &mut Tokens, wanted: Option<&str>) -> Result<(), String> {
    let describe = |token: Option<&str>| token.map_or("the end".into(), |token| format!("`{token}`"));
    match tokens.next() {
        found if found == wanted => Ok(()),
        found => Err(format!("expected {}, found {}", describe(wanted), describe(found))),
    }
}

fn binary(tokens: &mut Tokens, level: usize) -> Result<Expr, String> {
    let Some(operators) = OPERATORS.get(level) else { return unary(tokens) };
    let mut left = binary(tokens, level + 1)?;
    while let Some(&operator) = operators.iter().find(|&operator| tokens.peek() == Some(operator)) {
        tokens.next();
        left = Expr::Apply(operator, vec![left, binary(tokens, level + 1)?]);
    }
    Ok(left)
}

fn unary(tokens: &mut Tokens) -> Result<Expr, String> {
    if tokens.next_if_eq(&"-").is_some() {
        return Ok(match unary(tokens)? {
            Expr::Number(Number::Int(value)) => Expr::Number(Number::Int(-value)),
            Expr::Number(Number::Float(value)) => Expr::Number(Number::Float(-value)),
            other => Expr::Apply("*", vec![Expr::Number(Number::Int(-1)), other]),
        });
    }
    let base = atom(tokens)?;
    match tokens.next_if(|&token| token == "^" || token == "**") {
        Some(_) => Ok(Expr::Apply("^", vec![base, unary(tokens)?])),
        None => Ok(base),
    }
}

fn atom(tokens: &mut Tokens) -> Result<Expr, String> {
    let token = tokens.next().ok_or("expected a number or a name, found the end")?;
    if token == "(" {
        binary(tokens, 0).and_then(|inner| expect(tokens, Some(")")).map(|()| inner))
    } else if token.starts_with(|c: char| c.is_ascii_digit() || c == '.') || token == "inf" || token == "NaN" {
        number(token).map(Expr::Number)
    } else if !token.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        Err(format!("expected a number or a name, found `{token}`"))
    } else if tokens.next_if_eq(&"[").is_some() {
        let index = tokens.next().and_then(|index| index.parse().ok()).ok_or("an index must be a plain number")?;
        expect(tokens, Some("]")).map(|()| Expr::Word(token.into(), index))
    } else if tokens.next_if_eq(&"(").is_some() {
        let known = FUNCTIONS.iter().find(|(name, _)| *name == token);
        let &(name, arity) = known.ok_or_else(|| crate::unknown("function", token, FUNCTIONS.map(|(name, _)| name)))?;
        let mut operands = Vec::new();
        for at in 1..=arity {
            operands.push(binary(tokens, 0)?);
            expect(tokens, Some(if at == arity { ")" } else { "," }))?;
        }
        Ok(Expr::Apply(name, operands))
    } else {
        Ok(Expr::Name(token.into()))
    }
}

fn number(token: &str) -> Result<Number, String> {
    let digits = token.replace('_', "");
    let number = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => i128::from_str_radix(hex, 16).ok().map(Number::Int),
        None => digits.parse().map(Number::Int).ok().or(digits.parse().map(Number::Float).ok()),
    };
    number.ok_or_else(|| format!("`{token}` is not a number"))
}
