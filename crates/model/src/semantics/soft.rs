//! Floating point in software, for half precision and for rounding other than to nearest.

use reconverge_ptx::Type;
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Half,
    Brain,
    Single,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Fma,
    Sqrt,
}

macro_rules! in_format {
    ($format:expr, $name:ident => $body:expr) => {
        match $format {
            Format::Half => in_format!(@ $name = Half, $body),
            Format::Brain => in_format!(@ $name = BFloat, $body),
            Format::Single => in_format!(@ $name = Single, $body),
            Format::Double => in_format!(@ $name = Double, $body),
        }
    };
    (@ $name:ident = $ty:ty, $body:expr) => {{
        type $name = $ty;
        $body
    }};
}

impl Format {
    /// The format of a floating-point type, or of each half of a packed one.
    pub fn of(ty: Type) -> Format {
        match ty {
            Type::F16 | Type::F16x2 => Format::Half,
            Type::BF16 | Type::BF16x2 => Format::Brain,
            Type::F64 => Format::Double,
            _ => Format::Single,
        }
    }

    /// The number in the low bits of a register.
    pub fn value(self, register: u64) -> f64 {
        match self {
            Format::Half => half::f16::from_bits(register as u16).to_f64(),
            Format::Brain => half::bf16::from_bits(register as u16).to_f64(),
            Format::Single => f32::from_bits(register as u32).into(),
            Format::Double => f64::from_bits(register),
        }
    }

    /// The bits of a number, rounded.
    pub fn round(self, value: f64, round: Round) -> u64 {
        in_format!(self, F => bits::<F>(Double::from_bits(value.to_bits().into()).convert_r(round, &mut false).value))
    }

    /// As [`Self::round`], but a NaN keeps its sign and the top of its payload.
    pub fn narrow(self, value: f64, round: Round) -> u64 {
        in_format!(self, F => {
            let narrowed: F = Double::from_bits(value.to_bits().into()).convert_r(round, &mut false).value;
            narrowed.to_bits() as u64
        })
    }

    /// The bits of an integer, rounded.
    pub fn round_integer(self, value: i128, round: Round) -> u64 {
        in_format!(self, F => bits(F::from_i128_r(value, round).value))
    }

    /// Takes a subnormal to the zero of its sign.
    pub fn flush(self, register: u64) -> u64 {
        in_format!(self, F => if number::<F>(register).is_denormal() { register & 1 << (F::BITS - 1) } else { register })
    }
}

fn number<F: Float>(register: u64) -> F {
    F::from_bits((register & u64::MAX >> (64 - F::BITS)).into())
}

/// All formats but `f64` give just one NaN.
fn bits<F: Float>(value: F) -> u64 {
    if value.is_nan() && F::BITS < 64 { (1 << (F::BITS - 1)) - 1 } else { value.to_bits() as u64 }
}

pub fn arithmetic(format: Format, operation: Arithmetic, round: Round, operands: [u64; 3]) -> u64 {
    in_format!(format, F => {
        let [a, b, c] = operands.map(number::<F>);
        match operation {
            Arithmetic::Add => bits(a.add_r(b, round).value),
            Arithmetic::Sub => bits(a.sub_r(b, round).value),
            Arithmetic::Mul => bits(a.mul_r(b, round).value),
            Arithmetic::Div => bits(a.div_r(b, round).value),
            Arithmetic::Fma => bits(a.mul_add_r(b, c, round).value),
            Arithmetic::Sqrt => format.round(square_root(format.value(operands[0]), round), round),
        }
    })
}

/// The host's root, moved by one step if it was rounded the wrong way.
fn square_root(value: f64, round: Round) -> f64 {
    let root = value.sqrt();
    // A residue that underflows keeps its sign, and an exact one is +0.
    let (too_large, too_small) = ((-root).mul_add(root, value), root.mul_add(root, -value));
    match round {
        _ if !root.is_normal() => root,
        Round::TowardPositive if too_small.is_sign_negative() => root.next_up(),
        Round::TowardNegative | Round::TowardZero if too_large.is_sign_negative() => root.next_down(),
        _ => root,
    }
}
