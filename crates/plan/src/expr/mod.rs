//! Arithmetic over a plan's parameters, the machine and device words.
//!
//! Integers stay exact, so a 64-bit seed or address survives; `/` gives a fraction unless it divides evenly.

mod parse;

use serde::{Deserialize, Serialize};
use std::fmt;

/// An exact integer or a float.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Wide enough for any `u64` or `i64`.
    Int(i128),
    /// Anything else.
    Float(f64),
}

impl Number {
    /// The nearest float.
    pub fn as_f64(self) -> f64 {
        match self {
            Number::Int(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    /// The integer, also if it was written as a float such as `1e6`.
    pub fn as_int(self) -> Option<i128> {
        match self {
            Number::Int(value) => Some(value),
            Number::Float(value) => (value.fract() == 0.0 && value.abs() < 1e30).then_some(value as i128),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Number::Int(value) => write!(f, "{value}"),
            Number::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// A size or a scalar argument, such as `ceil(n / 256)`.
///
/// It has `+ - * / % ^` (`**` too), `<<`, `>>`, and the functions `ceil`, `floor`, `round`, `abs`, `sqrt`, `log2`,
/// `min` and `max`. `within(x, least, most)` is `x`, or an error if that is outside the range that a rewrite holds
/// for. In a step it can name `sms`, the machine's SM count, and `buffer[3]`, a 32-bit word on the
/// device; a launch's grid can also name `occupancy`, how many of its blocks fit on one SM.
///
/// ```
/// use reconverge_plan::{Expr, Number, Params};
///
/// let blocks: Expr = "ceil(n / 256)".parse()?;
/// assert_eq!(blocks.count(&mut &Params::from([("n".into(), Number::Int(1000))])), Ok(4));
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub enum Expr {
    /// A literal.
    Number(Number),
    /// A parameter, `sms` or `occupancy`.
    Name(String),
    /// The unsigned 32-bit word at an index of a buffer.
    Word(String, u64),
    /// An operator or a function, and its operands.
    Apply(Operator, Vec<Expr>),
}

/// An operator's sign or a function's name.
pub type Operator = &'static str;

/// What the names in an expression stand for.
pub trait Names {
    /// The value of a parameter, `sms` or `occupancy`.
    fn value(&mut self, name: &str) -> Result<Number, String>;

    /// The word at an index of a buffer.
    fn word(&mut self, buffer: &str, _index: u64) -> Result<u32, String> {
        Err(format!("the contents of `{buffer}` are not known until the plan runs"))
    }
}

impl Expr {
    /// The value.
    pub fn evaluate(&self, names: &mut dyn Names) -> Result<Number, String> {
        match self {
            Expr::Number(number) => Ok(*number),
            Expr::Name(name) => names.value(name),
            Expr::Word(buffer, index) => names.word(buffer, *index).map(|word| Number::Int(word.into())),
            Expr::Apply(operator, operands) => {
                let values = operands.iter().map(|operand| operand.evaluate(names)).collect::<Result<Vec<_>, _>>()?;
                if let [value, least, most] = values[..] {
                    let outside =
                        || format!("`{}` is {value}, but this plan holds only from {least} to {most}", operands[0]);
                    return (least.as_f64()..=most.as_f64())
                        .contains(&value.as_f64())
                        .then_some(value)
                        .ok_or_else(outside);
                }
                apply(operator, values[0], values[values.len() - 1])
                    .ok_or_else(|| format!("`{self}` has no finite value"))
            }
        }
    }

    /// The value, which must be a whole number that is not negative.
    pub fn count(&self, names: &mut dyn Names) -> Result<u64, String> {
        let value = self.evaluate(names)?;
        match value.as_int() {
            Some(count) => u64::try_from(count).map_err(|_| format!("`{self}` is {value}, which is out of range")),
            None => Err(format!("`{self}` is {value}, not a whole number; round it with ceil() or floor()")),
        }
    }

    /// The parameters and other plain names that it uses.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Expr::Name(name) => vec![name],
            Expr::Apply(_, operands) => operands.iter().flat_map(Expr::names).collect(),
            Expr::Number(_) | Expr::Word(..) => Vec::new(),
        }
    }

    /// `ceil(self / divisor)`
    pub fn div_ceil(self, divisor: impl Into<Expr>) -> Expr {
        Expr::Apply("ceil", vec![Expr::Apply("/", vec![self, divisor.into()])])
    }

    /// `min(self, other)`
    pub fn min(self, other: impl Into<Expr>) -> Expr {
        Expr::Apply("min", vec![self, other.into()])
    }

    /// `max(self, other)`
    pub fn max(self, other: impl Into<Expr>) -> Expr {
        Expr::Apply("max", vec![self, other.into()])
    }

    /// `floor(self / divisor)`
    pub fn div_floor(self, divisor: impl Into<Expr>) -> Expr {
        Expr::Apply("floor", vec![Expr::Apply("/", vec![self, divisor.into()])])
    }

    /// The same value, but an error outside the range.
    pub fn within(self, least: u32, most: u32) -> Expr {
        match self {
            Expr::Number(number) if (f64::from(least)..=f64::from(most)).contains(&number.as_f64()) => self,
            other => Expr::Apply("within", vec![other, least.into(), most.into()]),
        }
    }

    /// Whether it can be evaluated before the plan runs: it names no device word, and not `occupancy`.
    pub fn is_static(&self) -> bool {
        match self {
            Expr::Number(_) => true,
            Expr::Name(name) => name != "occupancy",
            Expr::Word(..) => false,
            Expr::Apply(_, operands) => operands.iter().all(Expr::is_static),
        }
    }

    /// How many blocks of a launch the whole machine holds at once.
    pub fn resident_blocks() -> Expr {
        Expr::Name("sms".into()) * Expr::Name("occupancy".into())
    }
}

/// A unary operator gets its operand as both `a` and `b`.
fn apply(operator: &str, a: Number, b: Number) -> Option<Number> {
    let exact = match (a, b) {
        (Number::Int(a), Number::Int(b)) => match operator {
            "+" => a.checked_add(b),
            "-" => a.checked_sub(b),
            "*" => a.checked_mul(b),
            "/" => a.checked_rem(b).filter(|&rest| rest == 0).map(|_| a / b),
            "%" => a.checked_rem(b),
            "^" => u32::try_from(b).ok().and_then(|b| a.checked_pow(b)),
            "<<" => u32::try_from(b).ok().and_then(|b| a.checked_mul(2i128.checked_pow(b)?)),
            ">>" => u32::try_from(b).ok().and_then(|b| a.checked_shr(b)),
            "min" => Some(a.min(b)),
            "max" => Some(a.max(b)),
            "abs" => a.checked_abs(),
            "ceil" | "floor" | "round" => Some(a),
            _ => None,
        },
        _ => None,
    };
    let (a, b) = (a.as_f64(), b.as_f64());
    let whole = |value: f64| Number::Float(value).as_int().map(Number::Int);
    let float = |value: f64| value.is_finite().then_some(Number::Float(value));
    exact.map(Number::Int).or_else(|| match operator {
        "+" => float(a + b),
        "-" => float(a - b),
        "*" => float(a * b),
        "/" => float(a / b),
        "%" => float(a % b),
        "^" => float(a.powf(b)),
        "<<" => whole(a * b.exp2()),
        ">>" => whole((a / b.exp2()).floor()),
        "min" => float(a.min(b)),
        "max" => float(a.max(b)),
        "abs" => float(a.abs()),
        "sqrt" => float(a.sqrt()),
        "log2" => float(a.log2()),
        "ceil" => whole(a.ceil()),
        "floor" => whole(a.floor()),
        "round" => whole(a.round()),
        _ => None,
    })
}

impl From<u64> for Expr {
    fn from(value: u64) -> Expr {
        Expr::Number(Number::Int(value.into()))
    }
}

impl From<u32> for Expr {
    fn from(value: u32) -> Expr {
        u64::from(value).into()
    }
}

impl<T: Into<Expr>> std::ops::Add<T> for Expr {
    type Output = Expr;

    fn add(self, other: T) -> Expr {
        Expr::Apply("+", vec![self, other.into()])
    }
}

impl<T: Into<Expr>> std::ops::Sub<T> for Expr {
    type Output = Expr;

    fn sub(self, other: T) -> Expr {
        Expr::Apply("-", vec![self, other.into()])
    }
}

impl<T: Into<Expr>> std::ops::Mul<T> for Expr {
    type Output = Expr;

    fn mul(self, other: T) -> Expr {
        match other.into() {
            Expr::Number(Number::Int(1)) => self,
            other => Expr::Apply("*", vec![self, other]),
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_function = |name: &str| name.starts_with(char::is_alphabetic);
        let grouped = |operand: &Expr| match operand {
            Expr::Apply(operator, _) if !is_function(operator) => format!("({operand})"),
            Expr::Number(number) if number.as_f64().is_sign_negative() => format!("({operand})"),
            _ => operand.to_string(),
        };
        match self {
            Expr::Number(number) => number.fmt(f),
            Expr::Name(name) => f.write_str(name),
            Expr::Word(buffer, index) => write!(f, "{buffer}[{index}]"),
            Expr::Apply(function, operands) if is_function(function) => {
                write!(f, "{function}({})", operands.iter().map(Expr::to_string).collect::<Vec<_>>().join(", "))
            }
            Expr::Apply(operator, operands) => {
                f.write_str(&operands.iter().map(grouped).collect::<Vec<_>>().join(&format!(" {operator} ")))
            }
        }
    }
}

/// An expression as files hold it.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a number, or an expression in quotes")]
enum Written {
    Int(i64),
    Float(f64),
    Text(String),
}

impl TryFrom<Written> for Expr {
    type Error = String;

    fn try_from(written: Written) -> Result<Expr, String> {
        match written {
            Written::Int(value) => Ok(Expr::Number(Number::Int(value.into()))),
            Written::Float(value) => Ok(Expr::Number(Number::Float(value))),
            Written::Text(text) => text.parse(),
        }
    }
}

impl From<Expr> for Written {
    fn from(expr: Expr) -> Written {
        match expr {
            Expr::Number(Number::Int(value)) if i64::try_from(value).is_ok() => Written::Int(value as i64),
            Expr::Number(Number::Float(value)) if value.is_finite() => Written::Float(value),
            other => Written::Text(other.to_string()),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Expr::Number(*self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Number, D::Error> {
        Expr::deserialize(deserializer)?.evaluate(&mut &crate::Params::new()).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Params;

    fn value(text: &str) -> Result<Number, String> {
        let expr: Expr = text.parse()?;
        assert_eq!(expr.to_string().parse(), Ok(expr.clone()), "{text} prints as {expr}");
        expr.evaluate(&mut &Params::from([("n".into(), Number::Int(1000))]))
    }

    #[test]
    fn follows_the_usual_precedence() {
        let cases = [("ceil(n / 256)", 4), ("2 + 3 * n % 7", 6), ("-2^2", -4), ("2**3**2", 512), ("1 << 2 + 1", 8)];
        for (text, expected) in cases.into_iter().chain([("n - 1 - 1", 998), ("max(n / 8, 1_000) * -n", -1_000_000)]) {
            assert_eq!(value(text), Ok(Number::Int(expected)), "{text}");
        }
        assert_eq!(value("1e-3 * n + .5"), Ok(Number::Float(1.5)));
    }

    #[test]
    fn keeps_64_bit_integers_exact() {
        assert_eq!(value("0x9e3779b97f4a7c15 + 1"), Ok(Number::Int(0x9e37_79b9_7f4a_7c16)));
    }

    #[test]
    fn names_the_problem() {
        assert_eq!(value("n / 0").unwrap_err(), "`n / 0` has no finite value");
        assert_eq!(value("(n").unwrap_err(), "in `(n`: expected `)`, found the end");
        assert!(value("ciel(n)").unwrap_err().contains("did you mean `ceil`?"));
        assert!(value(&"(".repeat(100_000)).unwrap_err().contains("at most"));
    }
}
