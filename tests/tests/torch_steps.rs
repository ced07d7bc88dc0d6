//! How the library tells steps from PyTorch's calls. Its own crate cannot hold a test's harness.

#[allow(dead_code)]
#[path = "../../injection/src/python/torch/steps.rs"]
mod torch_steps;

use torch_steps::{Circumstances, NAMES, Range, Steps, Write};

/// `d`ata, `f` and `g` for two models, `n` for the first without gradients, `b`ackward, `o` and `p`
/// for two optimizers, `c` for one whose closure runs `fb`, and `.` for the end of an epoch.
fn ranges(calls: &str, optimizers: u32) -> String {
    let (mut steps, mut text, mut open) = (Steps::default(), String::new(), Vec::new());
    let write: Write = &mut |range| match range {
        Some(range) => {
            open.push(range);
            text.push(if range == Range::Step {
                '['
            } else {
                NAMES[range as usize].as_bytes()[0].into()
            });
        }
        None => {
            text.extend(matches!(open.pop().unwrap(), Range::Step | Range::EvalStep).then_some(']'))
        }
    };
    fn call(steps: &mut Steps, letter: char, optimizers: u32, write: Write) {
        let phase = match letter {
            '.' => return steps.end_epoch(false, write),
            'd' | 'D' => Range::Data,
            'f' | 'g' | 'n' => Range::Forward,
            'b' => Range::Backward,
            _ => Range::Optimizer,
        };
        let now = Circumstances {
            subject: letter as usize,
            optimizers,
            has_gradients: !"nD".contains(letter),
            is_main_thread: true,
            has_closure: letter == 'c',
        };
        assert!(steps.enter(phase, now, write));
        "fb".chars()
            .filter(|_| letter == 'c')
            .for_each(|inner| call(steps, inner, optimizers, write));
        steps.leave(phase, optimizers, write);
    }
    calls.chars().for_each(|letter| call(&mut steps, letter, optimizers, write));
    text
}

#[test]
fn each_kind_of_loop_gets_its_steps() {
    for (calls, optimizers, expected) in [
        ("dfbodfbo.", 1, "[dfbo][dfbo]"),
        ("dfbdfbodfbdfbo", 1, "[dfbdfbo][dfbdfbo]"),
        ("dfbogbpdfbogbp", 2, "[dfbofbo][dfbofbo]"),
        ("fbopfbop", 2, "[fboo][fboo]"),
        ("dfbodfbo.", 2, "[dfbo][dfbo]"),
        ("fbofbofbofbo", 2, "[fbofbo][fbo][fbo]"),
        ("ddfbo.fbod.dd.dfbo", 1, "[ddfbo][fbo][d][dd][dfbo]"),
        ("dcdc", 1, "[dfbo][dfbo]"),
        ("dfdfbodnnfbo", 1, "[dfdfbo][dfffbo]"),
        ("dfboDnDn.dfbo", 1, "[dfbo]edf]edf][dfbo]"),
        ("dfdf.", 0, "[df][df]"),
        ("fgfgfg", 0, "[ff][ff][ff]"),
        ("fbfb", 0, "[fb][fb"),
    ] {
        assert_eq!(ranges(calls, optimizers), expected, "{calls}");
    }
}
