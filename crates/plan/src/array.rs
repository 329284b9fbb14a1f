//! The contents of buffers.

use crate::Number;
use half::f16;
use ndarray::ArrayD;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// The contents of buffers, by name.
pub type Arrays = BTreeMap<String, Array>;

macro_rules! elements {
    ($($variant:ident($ty:ident)),*) => {
        /// The type of a scalar argument, or of a buffer's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum Element {
            $(#[doc = concat!("`", stringify!($ty), "`")] $variant),*
        }

        impl Element {
            /// The size of one element.
            pub fn bytes(self) -> usize {
                match self {
                    $(Element::$variant => size_of::<$ty>()),*
                }
            }
        }

        impl fmt::Display for Element {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Element::$variant => stringify!($ty)),*
                })
            }
        }

        /// An array of any shape, in C order.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Array(Typed);

        #[derive(Clone, Debug, PartialEq)]
        enum Typed {
            $($variant(ArrayD<$ty>)),*
        }

        impl Array {
            /// An array of zeros.
            pub fn zeros(element: Element, shape: &[usize]) -> Array {
                match element {
                    $(Element::$variant => Array(Typed::$variant(ArrayD::default(shape)))),*
                }
            }

            /// The type of its elements.
            pub fn element(&self) -> Element {
                match self.0 {
                    $(Typed::$variant(_) => Element::$variant),*
                }
            }

            /// The length along each axis.
            pub fn shape(&self) -> &[usize] {
                match &self.0 {
                    $(Typed::$variant(array) => array.shape()),*
                }
            }

            /// The bytes, as a device sees them.
            pub fn bytes(&self) -> &[u8] {
                match &self.0 {
                    $(Typed::$variant(array) => bytemuck::cast_slice(array.as_slice().expect("kept in C order"))),*
                }
            }

            /// As [`Self::bytes`], for writing.
            pub fn bytes_mut(&mut self) -> &mut [u8] {
                match &mut self.0 {
                    $(Typed::$variant(array) => bytemuck::cast_slice_mut(array.as_slice_mut().expect("kept in C order"))),*
                }
            }
        }

        $(impl From<ArrayD<$ty>> for Array {
            fn from(array: ArrayD<$ty>) -> Array {
                let ordered = if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() };
                Array(Typed::$variant(ordered))
            }
        }

        impl From<Vec<$ty>> for Array {
            fn from(values: Vec<$ty>) -> Array {
                ndarray::Array1::from(values).into_dyn().into()
            }
        })*
    };
}

elements!(U8(u8), U16(u16), U32(u32), U64(u64), I8(i8), I16(i16), I32(i32), I64(i64), F16(f16), F32(f32), F64(f64));

impl Array {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements as a slice of a type of the same size, or a narrower one.
    pub fn as_slice<T: bytemuck::Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self.bytes())
    }
}

impl Element {
    /// Whether this is `f16`, `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, Element::F16 | Element::F32 | Element::F64)
    }

    /// The bytes of a value. PTX does not tell signed from unsigned parameters, so integers take either range.
    pub fn encode(self, value: Number) -> Result<Vec<u8>, String> {
        let bits = 8 * self.bytes() as u32;
        Ok(match self {
            Element::F16 => f16::from_f32(value.as_f64() as f32).to_le_bytes().into(),
            Element::F32 => (value.as_f64() as f32).to_le_bytes().into(),
            Element::F64 => value.as_f64().to_le_bytes().into(),
            _ => match value.as_int().filter(|value| (-(1 << (bits - 1))..1 << bits).contains(value)) {
                Some(value) => value.to_le_bytes()[..self.bytes()].into(),
                None => return Err(format!("{value} does not fit the type {self}")),
            },
        })
    }
}
