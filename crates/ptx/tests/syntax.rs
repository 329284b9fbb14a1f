//! Reading PTX as compilers and people write it, and printing it back.

use reconverge_ptx::{Module, Origin, parse, verify};

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

fn module(text: &str) -> Module {
    let module = parse(&format!("{HEADER}{text}"), "k.ptx").unwrap();
    verify(&module).unwrap();
    let insts = |module: &Module| {
        let insts = module.functions.iter().flat_map(|function| &function.body).flat_map(|body| body.insts());
        insts.map(|inst| (inst.mnemonic(), inst.origin.clone())).collect::<Vec<_>>()
    };
    assert_eq!(insts(&parse(&module.to_string(), "printed.ptx").unwrap()), insts(&module));
    module
}

fn problem(body: &str) -> String {
    let text = format!("{HEADER}.entry k() {{\n.reg .b32 %r<4>; .reg .b64 %rd<2>; .reg .pred %p;\n{body}\n}}");
    parse(&text, "k.ptx").map_or_else(|error| error.to_string(), |module| verify(&module).unwrap_err().to_string())
}

fn origins(module: &Module) -> Vec<String> {
    module.functions[0].body.iter().flat_map(|body| body.insts()).map(|inst| inst.origin.to_string()).collect()
}

#[test]
fn untidy_ptx_prints_back() {
    insta::assert_snapshot!(
        module(
            r#"
        .extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 arguments);
        .func (.reg .u32 twice) double(.reg .u32 x) { add.u32 twice, x, x; ret; }
        .global .align 4 .u32 table[] = {1, 0x2, 010, -1};
        .global .attribute(.managed) .u64 pointers[2] = {generic(table)+4, double};
        .global .u8 packed[2] = {0xFF(generic(table)), 0xFF00(generic(table))};
        .extern .shared .align 16 .b8 dynamic[];
        .visible .entry k(.param .u64 .ptr .global .align 1 p, .param .align 8 .b8 s[16]) .maxntid 256, 1, 1 {
            .reg .b32 %r<1000000000>; .reg .b64 %rd1; .reg .pred p1, p2; .reg .v2 .f32 v;
            ld.param.u64 %rd1, [ p + 0 ];
            ld.global.L1::evict_last.u32 { %r1 }, [%rd1+-4];
            ld.global.v2.f32 v, [%rd1];
            mul.f32 v.x, v.y, -1.5;  /* a comment */
            setp.lt.and.u32 p1|p2, %r1, (1 << 4) + WARP_SZ, !p2;
            { .reg .b32 %r1; again: mov.u32 %r1, %tid.x; @p1 bra again; }
            { .local .b32 table; again: st.local.b32 [table], %r1; @!p1 bra again; }
            call (%r2), double, (%r1);
            kind: .callprototype (.param .b32 _) _ (.param .b32 _);
            call (%r2), %rd1, (%r2), kind;
            tex.1d.v4.u32.s32 {%r4, _, _, _}, [%rd1, {%r2}];
            cases: .branchtargets one, two;
            brx.idx %r4, cases;
            one: @p2 exit;
            two: .pragma "nounroll"; wibble.sync.b32 %r5, %r4;
        }"#
        )
        .without_lines()
    );
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let text = format!("{HEADER}// note\n.entry k() {{\n.reg .b32 a;\nmov.u32 a, 1;\nret;\n}}\n");
    for variant in [text.replace('\n', "\r\n"), text.replace('\n', "\r"), format!("\u{feff}{text}")] {
        assert_eq!(parse(&variant, "k.ptx"), parse(&text, "k.ptx"));
    }
}

#[test]
fn origins_are_the_innermost_line_outside_the_toolkit() {
    let module = module(
        r#".entry k() { .reg .b32 a;
            .loc 1 10 5
            mov.u32 a, 1;
            .loc 1 3 1, function_name $L__info_string0, inlined_at 1 10 5
            mov.u32 a, 2;
            .loc 2 99 1, function_name $L__info_string1, inlined_at 1 3 1
            .loc 2 50 1, function_name $L__info_string2 + 4, inlined_at 2 99 1
            mov.u32 a, 3;
            .loc 1 0 0
            mov.u32 a, 4;
            .loc 3 1 0
            mov.u32 a, 5;
        }
        .file 1 "/home/me/include/kernel.cu", 1700000000, 1234
        .file 2 "/usr/local/cuda/bin/../targets/x86_64-linux/include/sm_30_intrinsics.hpp"
        .file 3 "<strategy sort>"
        .section .debug_str { $L__info_string0: .b8 95, 0 }"#,
    );
    assert_eq!(origins(&module), ["kernel.cu:10", "kernel.cu:3", "kernel.cu:3", "kernel.cu:3", "(sort)"]);
    assert!(Origin::Strategy("sort".into()).is_overhead());
}

#[test]
fn without_line_information_the_origin_is_the_line_of_the_ptx() {
    assert_eq!(origins(&module(".entry k() {\n.reg .b32 a;\nmov.u32 a, 1;\n}")), ["k.ptx:6"]);
}

#[test]
fn a_debug_build_is_noticed() {
    assert!(parse(".version 8.0 .target sm_80, debug .address_size 64", "k.ptx").unwrap().debug_build);
}

#[test]
fn mistakes_are_named_with_their_place() {
    let cases = [
        ("add.u32 %r1, %r2, %r9;", "k.ptx:6:19: register `%r9` is not declared"),
        ("bra nowhere;", "k.ptx:6:5: the label `nowhere` is not defined"),
        ("a: a: ret;", "k.ptx:6:4: the label `a` is defined twice"),
        ("add.u32 %r1, %r2 %r3;", "k.ptx:6:18: expected `,` or `;`, found `%r3`"),
        ("mov.u32 %r1, 99999999999999999999;", "k.ptx:6:14: `99999999999999999999` is out of range"),
        ("{", "k.ptx:7:2: expected `}`, but the file ends"),
        ("add.u32 %r1, %r2;", "k.ptx:6: in `k`: `add.u32`: it takes 3 operands, not 2"),
        ("add.u32 %r1, %r2, %rd1;", "k.ptx:6: in `k`: `add.u32`: operand 3 is a .b64 register, not .u32"),
        ("ld.global.u32 %r1, [missing];", "k.ptx:6: in `k`: `ld.global.u32`: `missing` is not declared"),
        ("@%r1 ret;", "k.ptx:6: in `k`: a branch's guard is not a predicate"),
    ];
    for (body, expected) in cases {
        assert_eq!(problem(body), expected);
    }
    assert!(problem(&"{".repeat(100_000)).contains("nested more than 100 deep"));
    assert!(parse("#include <stdio.h>", "k.ptx").unwrap_err().message.contains("ends in .cu"));
}
