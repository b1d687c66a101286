import pytest
from hypothesis import given
from hypothesis import strategies as st

from ask_codex.workspace.inline_tests import found_in

RUST = """pub fn add(a: u8, b: u8) -> u8 {
    a - b
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        if true {
            assert_eq!(super::add(2, 1), 3);
        }
        assert!(super::add(2, 2) > 3);
    }

    #[tokio::test]
    async fn waits() {
        assert!(ready().await);
    }
}
"""
ZIG = 'fn add() u8 {\n    return 1;\n}\n\ntest "adds" {\n    try expect(add() == 3);\n}\n'
PYTHON = 'def add():\n    """Adds.\n\n    >>> add()\n    3\n    """\n    return 1\n'
VITEST = "export const add = () => 1\n\nif (import.meta.vitest) {\n  it('adds', () => expect(add()).toBe(3))\n}\n"


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "is_kept"),
    [
        ("lib.rs", RUST, "a - b", "a + b", True),
        ("lib.rs", RUST, "\n", "\r\n", True),
        ("lib.rs", RUST, "    #[tokio", "    #[test]\n    fn more() {\n    }\n\n    #[tokio", True),
        ("lib.rs", RUST, "1), 3", "1), 1", False),
        ("lib.rs", RUST, "> 3", "< 3", False),
        ("lib.rs", RUST, "ready().await", "true", False),
        ("lib.rs", RUST, "    #[test]", "    #[ignore]\n    #[test]", False),
        ("lib.rs", RUST, "    #[test]", "    #[test]\n    #[should_panic]", False),
        ("lib.rs", RUST, "    #[test]\n", "", False),
        ("lib.rs", RUST, "cfg(test)", "cfg(any())", False),
        ("a.zig", ZIG, "return 1", "return 3", True),
        ("a.zig", ZIG, "== 3", "== 1", False),
        ("a.py", PYTHON, "return 1", "return 3", True),
        ("a.py", PYTHON, "    3", "    1", False),
        ("a.ts", VITEST, "=> 1", "=> 3", True),
        ("a.ts", VITEST, "toBe(3)", "toBe(1)", False),
    ],
)
def test_an_edit_keeps_the_tests_only_if_each_is_as_it_was(name, text, old, new, is_kept):
    had = found_in(name, text)
    assert had and (had <= found_in(name, text.replace(old, new))) == is_kept


@given(st.text(st.sampled_from("fn x(){};\n /")))
def test_code_before_the_tests_is_no_part_of_them(code):
    assert found_in("lib.rs", f"{code}\n{RUST}") == found_in("lib.rs", RUST)
