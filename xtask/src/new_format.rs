//! Starts a format's crate from `xtask/template`, and links it into the program.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The formats of Hive tables, which `WITH (format = ...)` already means.
const TAKEN: [&str; 6] = ["text", "textfile", "csv", "json", "parquet", "template"];

pub fn create(root: &Path, name: &str) -> Result<()> {
    let is_word = name
        .chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    ensure!(
        is_word && name.starts_with(|c: char| c.is_ascii_lowercase()),
        "a format's name is a lower-case letter, then such letters and digits"
    );
    let package = format!("lakelet-format-{name}");
    let features = fs::read_to_string(root.join("lakelet-bin/Cargo.toml"))?;
    let is_feature = features.contains(&format!("\n{name} = "));
    ensure!(
        !is_feature && !TAKEN.contains(&name) && !root.join(&package).exists(),
        "the name `{name}` is taken"
    );

    // Everything is worked out first, so that a failure changes nothing.
    let mut files = Vec::new();
    let (template, type_name) = (
        root.join("xtask/template"),
        name[..1].to_uppercase() + &name[1..],
    );
    let mut sources = vec![template.join("Cargo.toml")];
    for entry in template.join("src").read_dir()? {
        sources.push(entry?.path());
    }
    for source in sources {
        let text = fs::read_to_string(&source)?.replace("publish = false\n", "");
        let text = text
            .replace("template", name)
            .replace("Template", &type_name);
        files.push((
            root.join(&package).join(source.strip_prefix(&template)?),
            text,
        ));
    }

    let version = env!("CARGO_PKG_VERSION");
    let link = format!("#[cfg(feature = \"{name}\")]\nuse lakelet_format_{name} as _;\n");
    let edits = [
        (
            "Cargo.toml",
            vec![(
                "lakelet-metastore-glue = ",
                format!("{package} = {{ path = \"{package}\", version = \"{version}\" }}\n"),
            )],
        ),
        (
            "lakelet-bin/Cargo.toml",
            vec![
                ("\"orc\", ", format!("\"{name}\", ")),
                ("orc = ", format!("{name} = [\"dep:{package}\"]\n")),
                (
                    "lakelet-metastore-glue = ",
                    format!("{package} = {{ workspace = true, optional = true }}\n"),
                ),
            ],
        ),
        ("lakelet-bin/src/lib.rs", vec![("link!(\"hive\"", link)]),
    ];
    for (file, insertions) in edits {
        let mut text = fs::read_to_string(root.join(file))?;
        for (before, addition) in insertions {
            let at = text
                .find(before)
                .with_context(|| format!("{file} has no `{before}`"))?;
            text.insert_str(at, &addition);
        }
        files.push((root.join(file), text));
    }

    fs::create_dir_all(root.join(&package).join("src"))?;
    for (path, text) in files {
        fs::write(path, text)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::{Run, command};
    use crate::workspace;

    /// The template itself is built and tested with the workspace.
    #[test]
    fn the_new_crate_is_a_default_feature_of_the_program() -> Result<()> {
        let copy = tempfile::tempdir()?;
        let mut copying = command("sh");
        copying
            .args(["-c", "cp -R Cargo.* lakelet-* xtask \"$0\""])
            .arg(copy.path());
        copying.current_dir(workspace::root()).run()?;

        for refused in ["delta", "orc", "csv", "../x", "Hudi", ""] {
            assert!(create(copy.path(), refused).is_err(), "{refused}");
        }
        create(copy.path(), "sample2")?;
        let mut tree = command("cargo");
        tree.args(["tree", "--offline", "--depth=1", "--edges=normal"]);
        assert!(
            tree.current_dir(&copy)
                .read()?
                .contains("lakelet-format-sample2")
        );
        let source = fs::read_to_string(copy.path().join("lakelet-format-sample2/src/lib.rs"))?;
        assert!(source.contains("NAME: &str = \"sample2\"") && source.contains("Sample2Format"));
        Ok(())
    }
}
