//! The lexer, and a stream of tokens with located errors.

use crate::ir::Name;
use logos::Logos;

/// Scopes, groups and expressions may nest this deep, which bounds the parser's recursion.
const MAX_DEPTH: usize = 100;

/// Text that is not PTX.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}:{column}: {message}")]
pub struct ParseError {
    /// The name given to [`parse`](crate::parse).
    pub file: Name,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1, in bytes.
    pub column: u32,
    /// What is wrong.
    pub message: String,
}

pub(super) type Result<T> = std::result::Result<T, ParseError>;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f\u{feff}]+")]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
#[logos(skip r"/\*[^*]*\*+([^/*][^*]*\*+)*/")]
pub(super) enum Kind {
    #[regex(r"[a-zA-Z_$%][a-zA-Z0-9_$]*((\.|::)[a-zA-Z0-9_]+)*")]
    Word,
    #[regex(r"\.[a-zA-Z_][a-zA-Z0-9_]*(::[a-zA-Z0-9_]+)*")]
    Directive,
    #[regex(r"(0[xX][0-9a-fA-F]+|0[bB][01]+|[0-9]+)U?")]
    Integer,
    #[regex(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")]
    FloatBits,
    #[regex(r"[0-9]+\.[0-9]*([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+")]
    Decimal,
    #[regex(r#""([^"\\\n]|\\.)*""#)]
    String,
    #[regex(r"[-+*/,;:=!@|&^~<>(){}\[\]]|<<|>>")]
    Punctuation,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub line: u32,
    column: u32,
    offset: usize,
}

pub(super) struct Tokens<'a> {
    pub file: Name,
    text: &'a str,
    /// Always closed by one `End`.
    all: Vec<Token<'a>>,
    at: usize,
    depth: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str, file: &str) -> Result<Self> {
        let mut tokens = Tokens { file: file.into(), text, all: Vec::new(), at: 0, depth: 0 };
        let (mut line, mut line_start, mut scanned) = (1, 0, 0);
        let bytes = text.as_bytes();
        for (kind, span) in Kind::lexer(text).spanned().chain([(Ok(Kind::End), text.len()..text.len())]) {
            for at in scanned..span.start {
                if bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n')) {
                    (line, line_start) = (line + 1, at + 1);
                }
            }
            scanned = span.start;
            let (offset, column) = (span.start, (span.start - line_start) as u32 + 1);
            let token =
                Token { kind: kind.unwrap_or(Kind::End), text: text.get(span).unwrap_or(""), line, column, offset };
            if kind.is_err() {
                let message = match text[offset..].chars().next().unwrap_or(' ') {
                    '#' => "preprocessor lines are not PTX; CUDA source needs a name that ends in .cu".to_owned(),
                    '"' => "this string is not closed".to_owned(),
                    '/' => "this comment is not closed".to_owned(),
                    other => format!("unexpected character {other:?}"),
                };
                return Err(tokens.error_at(token, message));
            }
            tokens.all.push(token);
        }
        Ok(tokens)
    }

    /// The tokens not yet taken, up to and including `End`.
    pub fn rest(&self) -> &[Token<'a>] {
        &self.all[self.at..]
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn peek(&self) -> Token<'a> {
        self.all[self.at]
    }

    pub fn peek_second(&self) -> Token<'a> {
        self.all[(self.at + 1).min(self.all.len() - 1)]
    }

    pub fn take(&mut self) -> Token<'a> {
        let token = self.peek();
        self.at += usize::from(token.kind != Kind::End);
        token
    }

    pub fn at(&self, text: &str) -> bool {
        self.peek().text == text
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expect_kind(&mut self, kind: Kind, what: &str) -> Result<&'a str> {
        if self.peek().kind == kind { Ok(self.take().text) } else { Err(self.expected(what)) }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        self.expect_kind(Kind::Word, "a name")
    }

    pub fn string(&mut self) -> Result<&'a str> {
        self.expect_kind(Kind::String, "a string").map(|text| &text[1..text.len() - 1])
    }

    pub fn integer<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let token = self.peek();
        let text = self.expect_kind(Kind::Integer, "an integer")?.trim_end_matches('U');
        let value = match text.as_bytes() {
            [b'0', b'x' | b'X', ..] => u64::from_str_radix(&text[2..], 16),
            [b'0', b'b' | b'B', ..] => u64::from_str_radix(&text[2..], 2),
            [b'0', _, ..] => u64::from_str_radix(text, 8),
            _ => text.parse(),
        };
        let value = value.ok().and_then(|value| T::try_from(value).ok());
        value.ok_or_else(|| self.error_at(token, format!("`{text}` is out of range")))
    }

    /// Items separated by commas, up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.nested(|tokens| {
            let mut items = Vec::new();
            while !tokens.eat(close) {
                if !items.is_empty() && !tokens.eat(",") {
                    return Err(tokens.expected(&format!("`,` or `{close}`")));
                }
                items.push(item(tokens)?);
            }
            Ok(items)
        })
    }

    /// Runs a parser that may recurse.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.descend()?;
        let result = parse(self);
        self.ascend();
        result
    }

    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(self.error(format!("nested more than {MAX_DEPTH} deep"))) } else { Ok(()) }
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// Takes tokens up to and including `close`, and gives their text as written.
    pub fn raw_through(&mut self, close: &str) -> Result<&'a str> {
        let start = self.peek().offset;
        loop {
            let token = self.take();
            if token.text == close {
                return Ok(&self.text[start..token.offset + close.len()]);
            } else if token.kind == Kind::End {
                return Err(self.expected(&format!("`{close}`")));
            }
        }
    }

    pub fn expected(&self, what: &str) -> ParseError {
        match self.peek() {
            Token { kind: Kind::End, .. } => self.error(format!("expected {what}, but the file ends")),
            Token { text, .. } => self.error(format!("expected {what}, found `{text:.60}`")),
        }
    }

    pub fn error(&self, message: impl Into<String>) -> ParseError {
        self.error_at(self.peek(), message)
    }

    pub fn error_at(&self, token: Token, message: impl Into<String>) -> ParseError {
        ParseError { file: self.file.clone(), line: token.line, column: token.column, message: message.into() }
    }
}
