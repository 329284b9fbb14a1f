//! The analyses and passes, on bodies small enough to check by eye.

use reconverge_ptx::analysis::{Atom, Def, Flow, Point, Polynomial, Polynomials, Slice, Uniformity};
use reconverge_ptx::passes::{Hammock, guard_split_warps, settle_contraction, simplify};
use reconverge_ptx::{BlockId, Body, Module, Origin, normalise, parse, verify};

fn module(functions: &str, code: &str) -> Module {
    let text = format!(
        ".version 8.0 .target sm_80 .address_size 64 {functions}
        .entry k(.param .u64 data, .param .u32 n) {{
            .reg .b32 a, b, c, i; .reg .b64 at; .reg .f32 x, y, z; .reg .pred p, q; {code} }}"
    );
    parse(&text, "k.ptx").unwrap()
}

fn body(module: &mut Module) -> &mut Body {
    module.function_mut("k").unwrap().body.as_mut().unwrap()
}

fn printed(module: &Module) -> String {
    verify(module).unwrap();
    module.function("k").unwrap().to_string()
}

/// Blocks: 0 the entry, 1 before the loop, 2 its header, 3 an arm, 4 its latch, 5 the end.
const LOOP: &str = "
    ld.param.u32 a, [n]; ld.param.u64 at, [data]; mov.u32 b, %tid.x; setp.eq.u32 p, a, 0; @p bra end;
    mov.u32 i, 0; mov.u32 c, 0;
    head: setp.lt.u32 q, b, i; @q bra skip;
    mad.lo.u32 c, c, 3, b;
    skip: add.u32 i, i, 4; setp.lt.u32 p, i, a; @p bra head;
    end: st.global.u32 [at], c; ret;";

#[test]
fn dominators_loops_and_liveness() {
    let mut module = module("", LOOP);
    let flow = Flow::new(body(&mut module));
    let parents =
        |of: &dyn Fn(BlockId) -> Option<BlockId>| Vec::from_iter(flow.body.block_ids().map(|b| of(b).map(|b| b.0)));
    assert_eq!(parents(&|block| flow.dominators.parent(block)), [None, Some(0), Some(1), Some(2), Some(2), Some(0)]);
    assert_eq!(parents(&|block| flow.post.parent(block)), [Some(5), Some(2), Some(4), Some(4), Some(5), None]);
    let [found] = flow.loops.iter().collect::<Vec<_>>()[..] else { panic!("one loop") };
    assert_eq!((found.header, found.blocks.len(), &found.exits[..]), (BlockId(2), 3, &[(BlockId(4), BlockId(5))][..]));
    assert_eq!([2, 5].map(|block| flow.liveness.live_in(BlockId(block)).len()), [5, 2]);
}

#[test]
fn induction_variables_and_uniformity() {
    let mut module = module("", LOOP);
    let flow = Flow::new(body(&mut module));
    let (polynomials, uniformity) = (Polynomials::new(&flow), Uniformity::new(&flow));
    let found = flow.loops.headed_by(BlockId(2)).unwrap();
    let phis = flow.ssa.on_entry(found.header).iter().filter(|&&value| matches!(flow.ssa.def(value), Def::Phi(..)));
    let [&sum, &index] = phis.collect::<Vec<_>>()[..] else { panic!("two phis") };
    assert_eq!(polynomials.recurrence(index, found), Some((Polynomial::constant(0), Polynomial::constant(4))));
    assert_eq!(polynomials.recurrence(sum, found), None);
    let store = Point { block: BlockId(5), index: 0 };
    assert_eq!(polynomials.address(store), Some(Polynomial::atom(Atom::Param("data".into(), 0))));
    assert_eq!([index, sum].map(|value| uniformity.is_uniform(value)), [true, false]);
    assert_eq!([2, 3, 4].map(|block| uniformity.governing_branch(BlockId(block))), [None, Some(BlockId(2)), None]);
}

#[test]
fn a_slice_keeps_only_the_branches_that_matter() {
    let mut module = module("", LOOP);
    let flow = Flow::new(body(&mut module));
    let mut sliced = Slice::new(&flow, [], [BlockId(4)]).extract(&flow);
    simplify(&mut sliced);
    let mnemonics: Vec<String> = sliced.insts().map(|inst| inst.mnemonic()).collect();
    assert_eq!(mnemonics, ["ld.param.u32", "setp.eq.u32", "mov.u32", "add.u32", "setp.lt.u32"]);
}

#[test]
fn only_products_with_one_use_are_fused() {
    let mut module = module(
        "",
        "mul.f32 x, y, z; mov.f32 y, 2.0; sub.f32 x, y, x;
         mul.f32 y, x, x; add.f32 z, y, x; add.f32 z, y, z;
         mul.rn.f32 x, z, z; add.f32 x, x, z; st.global.f32 [at], x;",
    );
    assert_eq!(settle_contraction(&mut module), 1);
    insta::assert_snapshot!(printed(&module));
}

#[test]
fn the_normal_form_inlines_all_but_recursion() {
    let mut module = module(
        ".func (.param .b32 out) clamp(.param .b32 in) { .reg .b32 v; .reg .b16 low; .reg .pred big;
            ld.param.u32 v, [in]; ld.param.u8 low, [in]; setp.gt.u32 big, v, 9; @big exit; st.param.b32 [out], v; ret; }
         .func again() { call again; ret; }",
        "mov.u32 a, %tid.x;
         { .param .b32 arg; .param .b32 result; st.param.b32 [arg], a; call (result), clamp, (arg); ld.param.b32 a, [result]; }
         call again; ld.param.u64 at, [data]; st.global.u32 [at], a; ret;",
    );
    normalise(&mut module, "k");
    insta::assert_snapshot!(printed(&module));
}

#[test]
fn recursion_and_cycles_with_two_ways_in_get_one_guard_which_the_normal_form_removes() {
    let functions = ".func odd(); .func again() { call again; ret; }
                     .func leaf() { .reg .pred p; top: @p bra top; ret; }
                     .func even() { call leaf; call odd; ret; } .func odd() { call even; ret; }";
    let mut module =
        module(functions, "call again; call even; @p bra second; first: mov.u32 a, 1; second: @q bra first; ret;");
    let sleepers = |module: &Module| {
        let sleeps = module.functions.iter().flat_map(|it| it.insts().map(|inst| (it.name.to_string(), &inst.opcode)));
        let mut names: Vec<String> = sleeps.filter(|(_, opcode)| *opcode == "nanosleep").map(|it| it.0).collect();
        names.sort();
        names
    };
    guard_split_warps(&mut module);
    guard_split_warps(&mut module);
    let mut module = parse(&module.to_string(), "printed.ptx").unwrap();
    verify(&module).unwrap();
    assert_eq!(sleepers(&module), ["again", "even", "k", "odd"]);
    normalise(&mut module, "k");
    assert!(sleepers(&module).is_empty());
}

#[test]
fn nested_branches_become_guards_but_a_loop_does_not() {
    let mut nested = module(
        "",
        "@p bra other; ld.global.u32 a, [at]; @q bra end; add.u32 a, a, 1; bra end; other: mov.u32 a, 0; end: ret;",
    );
    let find = |body: &Body| {
        let flow = Flow::new(body);
        Hammock::find(body, &flow.cfg, &flow.post, BlockId::ENTRY)
    };
    let code = body(&mut nested);
    find(code).unwrap().convert(code, &Origin::Strategy("test".into()));
    simplify(code);
    insta::assert_snapshot!(printed(&nested));
    assert_eq!(find(body(&mut module("", LOOP))).unwrap_err().1, "a loop cannot run under a guard");
}
