//! PTX's fundamental types and state spaces.

use std::fmt;

macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $(#[doc = concat!("`.", $text, "`")] $variant),*
        }

        impl $name {
            /// Reads the keyword, given without its dot.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The keyword without its dot.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

keywords! {
    /// The type of a register, a variable or an instruction.
    Type {
        Pred = "pred",
        B8 = "b8", B16 = "b16", B32 = "b32", B64 = "b64", B128 = "b128",
        U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
        S8 = "s8", S16 = "s16", S32 = "s32", S64 = "s64",
        F16 = "f16", F16x2 = "f16x2", BF16 = "bf16", BF16x2 = "bf16x2", F32 = "f32", F64 = "f64",
        TexRef = "texref", SurfRef = "surfref", SamplerRef = "samplerref",
    }
}

keywords! {
    /// Where a variable lives, or what an instruction addresses.
    Space { Global = "global", Shared = "shared", Local = "local", Const = "const", Param = "param" }
}

impl Type {
    /// The size in memory. A predicate counts as one byte.
    pub fn bytes(self) -> u32 {
        use Type::*;
        match self {
            Pred | B8 | U8 | S8 => 1,
            B16 | U16 | S16 | F16 | BF16 => 2,
            B32 | U32 | S32 | F32 | F16x2 | BF16x2 => 4,
            B64 | U64 | S64 | F64 | TexRef | SurfRef | SamplerRef => 8,
            B128 => 16,
        }
    }

    /// The untyped type of the same size, which `mov`, `selp`, `ld` and `st` accept for any register.
    pub fn untyped(self) -> Type {
        match (self, self.bytes()) {
            (Type::Pred, _) => Type::Pred,
            (_, 1) => Type::B8,
            (_, 2) => Type::B16,
            (_, 4) => Type::B32,
            (_, 8) => Type::B64,
            _ => Type::B128,
        }
    }

    /// Whether this is a floating-point type, packed or not.
    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::F16x2 | Type::BF16 | Type::BF16x2 | Type::F32 | Type::F64)
    }

    /// Whether this is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, Type::S8 | Type::S16 | Type::S32 | Type::S64)
    }
}
