//! What `--name` and `--match` pick out.

use memchr::memmem;

/// The kernel keeps this much of a program's name.
const NAME_BYTES: usize = 15;

pub fn has_name(name: &[u8], wanted: &[u8]) -> bool {
    name == wanted || Some(name) == wanted.get(..NAME_BYTES)
}

/// Looks for `text` in a command line, with spaces between its arguments.
pub fn has_text(cmdline: &[u8], text: &[u8]) -> bool {
    let line: Vec<u8> = cmdline.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect();
    let has = |part: &[u8]| memmem::find(&line, part).is_some();
    // A recorder, and a shell that was told to start one, hold the text only as an option.
    has(text) && !(has(b"tacho-record") && has(b"--match"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_matches_what_the_kernel_keeps_of_it() {
        assert!(has_name(b"rknn_yolov5_dem", b"rknn_yolov5_demo"));
        assert!(has_name(b"infer", b"infer"));
        assert!(!has_name(b"infer", b"inference"));
        assert!(!has_name(b"inference", b"infer"));
    }

    #[test]
    fn text_may_span_arguments_but_never_picks_a_recorder() {
        assert!(has_text(b"python3\0serve.py\0", b"3 serve"));
        assert!(!has_text(b"python3\0serve.py\0", b"Serve"));
        assert!(!has_text(b"sh\0-c\0./tacho-record --match serve.py\0", b"serve.py"));
    }
}
