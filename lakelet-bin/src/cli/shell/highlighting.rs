//! Colours SQL as it is typed.

use console::Style;
use lakelet_engine::editing::{self, Class};

pub(super) fn coloured(sql: &str) -> String {
    let plain = Style::new().for_stderr();
    let mut text = String::new();
    let mut end = 0;
    let mut add = |part: &str, style: Style| {
        if part.trim().is_empty() {
            text.push_str(part);
        } else {
            text.push_str(&style.apply_to(part).to_string());
        }
    };
    for token in editing::tokens(sql) {
        add(&sql[end..token.span.start], plain.clone().dim());
        end = token.span.end;
        let style = match token.class {
            Class::Keyword => plain.clone().green(),
            Class::Number | Class::Text | Class::Unclosed => plain.clone().yellow(),
            Class::Name | Class::Sign(_) => plain.clone(),
        };
        add(&sql[token.span], style);
    }
    add(&sql[end..], plain.dim());
    text
}
