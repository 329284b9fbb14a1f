//! Turns `forms.txt` into kernels that apply each form to edge operands.

use super::Job;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reconverge_plan::Arg;
use std::collections::BTreeSet;

const EDGES: usize = 32;
/// Every pair of edges, and random operands.
pub const CASES: usize = EDGES * EDGES + 128;
const BLOCK: usize = CASES / 2;
const INPUTS: [char; 4] = ['a', 'b', 'c', 'n'];
const CLASSES: [&str; 10] = ["pred", "count", "16", "32", "64", "f16", "f16x2", "f32", "f64", "bf16"];

pub struct Form {
    /// With its `$X` filled in.
    pub text: String,
    pub is_approximate: bool,
}

pub fn all() -> Vec<Form> {
    let lines = include_str!("../forms.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let expand = |line: &str| {
        let (template, choices) = line.split_once(" for ").unwrap_or((line, ""));
        let mut texts = vec![template.to_owned()];
        for (name, values) in choices.split("; ").filter_map(|choice| choice.split_once(" = ")) {
            let fill = |text: &str, value: &str| text.replace(&format!("${name}"), value.trim_start_matches('_'));
            texts = texts.iter().flat_map(|text| values.split(' ').map(|value| fill(text, value))).collect();
        }
        texts
    };
    let texts: BTreeSet<String> = lines.flat_map(expand).collect();
    texts.into_iter().map(|text| Form { is_approximate: text.starts_with('~'), text: text.replace('~', "") }).collect()
}

fn class(ty: &str) -> usize {
    let name = match ty {
        "bf16x2" => "f16x2",
        _ if CLASSES.contains(&ty) => ty,
        _ if ty.ends_with('8') => "16",
        _ => &ty[1..],
    };
    CLASSES.iter().position(|&own| own == name).unwrap()
}

/// The type of the register that holds a type.
fn register(ty: &str) -> &'static str {
    match CLASSES[class(ty)] {
        "pred" => "pred",
        "16" | "f16" | "bf16" => "b16",
        "64" | "f64" => "b64",
        _ => "b32",
    }
}

fn edges(class: &str) -> Vec<u64> {
    let signed = |bits: u32, magnitudes: [u64; 16]| magnitudes.iter().flat_map(|m| [*m, m | 1 << (bits - 1)]).collect();
    let integers = |bits: u32| {
        let (top, pattern) = (1u64 << (bits - 1), 0x9e37_79b9_7f4a_7c15 >> (64 - bits));
        let magnitudes = [
            1,
            2,
            3,
            7,
            127,
            128,
            255,
            256,
            0x5432,
            top >> 7,
            (top >> 7) + 1,
            1 << (bits / 2),
            top - 1,
            top - 2,
            pattern,
        ];
        [0, top].into_iter().chain(magnitudes.iter().flat_map(|m| [*m, m.wrapping_neg()])).collect()
    };
    // Around each place where a conversion or a rounding changes its mind.
    let plain = [0.5, 1.0, 1.5, 2.5, 1.0 / 3.0, 255.5, 65520.0, 2_147_483_648.0, 4_294_967_296.0, 9.3e18];
    let floats = |bits: u32, encode: fn(f64) -> u64, [least_normal, infinity]: [u64; 2]| {
        let extremes = [0, 1, least_normal, infinity - 1, infinity, infinity + least_normal / 2 + 5];
        signed(bits, [&extremes[..], &plain.map(encode)].concat().try_into().unwrap())
    };
    match class {
        "pred" => (0..EDGES as u64).map(|at| at % 3 % 2).collect(),
        "count" => [
            (0..10).collect(),
            vec![
                12,
                15,
                16,
                17,
                23,
                24,
                25,
                30,
                31,
                32,
                33,
                40,
                48,
                63,
                64,
                65,
                100,
                255,
                256,
                260,
                1 << 31,
                u32::MAX.into(),
            ],
        ]
        .concat(),
        "16" | "32" | "64" => integers(class.parse().unwrap()),
        "f16" => floats(
            16,
            |value| half::f16::from_f32(value.min(300.0 + value.log2()) as f32).to_bits().into(),
            [0x400, 0x7c00],
        ),
        "bf16" => floats(16, |value| half::bf16::from_f32(value as f32).to_bits().into(), [0x80, 0x7f80]),
        "f16x2" => {
            edges("f16").iter().zip(edges("f16").iter().cycle().skip(7)).map(|(low, high)| low | high << 16).collect()
        }
        "f32" => floats(32, |value| (value as f32).to_bits().into(), [1 << 23, 0xff << 23]),
        _ => floats(64, f64::to_bits, [1 << 52, 0x7ff << 52]),
    }
}

/// For each class, input and case, the operand's bits.
pub fn operands() -> Vec<u64> {
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    let mut operands = Vec::new();
    for class in CLASSES {
        let edges = edges(class);
        for [across, down] in [[1, 0], [0, 1], [5, 3], [3, 7]] {
            operands
                .extend((0..EDGES * EDGES).map(|case| edges[(case % EDGES * across + case / EDGES * down) % EDGES]));
            let mut random = || match (class, rng.random_range(-4.0..4.0) * f64::from(1 << rng.random_range(0..6))) {
                ("pred", _) => rng.random_range(0..2),
                ("count", _) => rng.random_range(0..70),
                ("f32", value) => (value as f32).to_bits().into(),
                ("f64", value) => value.to_bits(),
                _ => rng.random(),
            };
            operands.extend((EDGES * EDGES..CASES).map(|_| random()));
        }
    }
    operands
}

impl Form {
    /// Each name that it uses, and its type.
    fn names(&self) -> BTreeSet<(char, &str)> {
        let words = self.text.split(|letter: char| !letter.is_alphanumeric() && letter != ':');
        words.filter_map(|word| word.split_once(':')).map(|(name, ty)| (name.chars().next().unwrap(), ty)).collect()
    }

    /// The type of `d` or `e`.
    pub fn result(&self, name: char) -> Option<&str> {
        self.names().into_iter().find(|(own, _)| *own == name).map(|(_, ty)| ty)
    }

    fn offset(name: char, ty: &str) -> Option<usize> {
        INPUTS.iter().position(|&input| input == name).map(|input| (class(ty) * INPUTS.len() + input) * CASES)
    }

    /// The inputs of one case, for a message.
    pub fn describe(&self, operands: &[u64], case: usize) -> String {
        let input = |(name, ty)| Some(format!("{name} = {:#x}", operands[Form::offset(name, ty)? + case]));
        self.names().into_iter().filter_map(input).collect::<Vec<_>>().join(", ")
    }

    fn kernel(&self, kernel: &str) -> String {
        let (mut before, mut text, mut after) = (String::new(), self.text.clone(), String::new());
        for (name, ty) in self.names().into_iter().rev() {
            let (reg, held) = (format!("%{name}_{ty}"), register(ty));
            text = text.replace(&format!("{name}:{ty}"), &reg);
            before += &format!(".reg .{held} {reg};\n");
            match (Form::offset(name, ty), "de".find(name), held) {
                (Some(at), _, "pred") => {
                    before += &format!("ld.global.u32 %r, [%in+{}]; setp.ne.u32 {reg}, %r, 0;\n", 8 * at)
                }
                (Some(at), ..) => before += &format!("ld.global.{held} {reg}, [%in+{}];\n", 8 * at),
                (_, Some(at), "pred") => {
                    after += &format!("selp.u32 %r, 1, 0, {reg}; st.global.u32 [%out+{}], %r;\n", 8 * at)
                }
                (_, Some(at), _) => after += &format!("st.global.{held} [%out+{}], {reg};\n", 8 * at),
                _ => {}
            }
        }
        format!(
            ".visible .entry {kernel}(.param .u64 inputs, .param .u64 outputs, .param .u64 cells) {{
            .reg .b32 %r, %case, %thread; .reg .b64 %in, %out, %global, %shared, %local;
            .shared .align 16 .b8 tile[{}]; .local .align 16 .b8 own[16];
            mov.u32 %thread, %tid.x; mov.u32 %r, %ctaid.x; mad.lo.u32 %case, %r, {BLOCK}, %thread;
            ld.param.u64 %in, [inputs]; mad.wide.u32 %in, %case, 8, %in;
            ld.param.u64 %out, [outputs]; mad.wide.u32 %out, %case, 16, %out;
            ld.param.u64 %global, [cells]; mad.wide.u32 %global, %case, 16, %global;
            mov.u64 %shared, tile; mad.wide.u32 %shared, %thread, 16, %shared; mov.u64 %local, own;
            {before}{text};\n{after}ret;\n}}\n",
            16 * BLOCK
        )
    }
}

/// A plan that leaves `d` and `e` of each case of form `i` in the buffer `form{i}`, as 64-bit words.
pub fn job(forms: &[Form], operands: &[u64]) -> Job {
    let kernels: String = forms.iter().enumerate().map(|(at, form)| form.kernel(&format!("form{at}"))).collect();
    let mut job = Job::new(&format!(".version 8.0\n.target sm_90\n.address_size 64\n{kernels}"), "form0");
    let (inputs, cells) = (job.input("operands", operands.to_vec()), job.output("cells", 4 * CASES));
    for name in (0..forms.len()).map(|at| format!("form{at}")) {
        let args: Vec<Arg> = vec![inputs.clone(), job.output(&name, 4 * CASES), cells.clone()];
        job.launch(&name, 2u32, BLOCK as u32, args);
    }
    job
}

/// The results of each form. Which NaN an `f64` operation gives is left open.
pub fn results(forms: &[Form], outputs: &reconverge_plan::Arrays) -> Vec<Vec<u64>> {
    let of = |(at, form): (usize, &Form)| {
        let is_double = ['d', 'e'].map(|name| form.result(name) == Some("f64"));
        let words = outputs[&format!("form{at}")].bytes().chunks(8).map(bytemuck::pod_read_unaligned::<u64>);
        let settle =
            |(at, bits): (usize, u64)| if is_double[at % 2] && f64::from_bits(bits).is_nan() { u64::MAX } else { bits };
        words.enumerate().map(settle).collect()
    };
    forms.iter().enumerate().map(of).collect()
}
