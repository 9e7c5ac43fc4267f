//! A JSON Schema as Markdown: one table for each object in it.

use serde_json::Value;

pub fn render(schema: &Value, heading: &str) -> String {
    let mut page = String::new();
    Tables { root: schema, heading }.add(schema, "", &mut page);
    page
}

struct Tables<'a> {
    root: &'a Value,
    heading: &'a str,
}

impl<'a> Tables<'a> {
    fn add(&self, object: &'a Value, prefix: &str, page: &mut String) {
        let Some(properties) = object["properties"].as_object().filter(|all| !all.is_empty())
        else {
            return page.push_str("It takes no arguments.\n");
        };
        *page += "| Key | Type | Meaning |\n|---|---|---|\n";
        for (key, property) in properties {
            let mut meaning = self.description(property);
            if object["required"].as_array().is_some_and(|keys| keys.contains(&key[..].into())) {
                meaning.insert_str(0, "Required. ");
            }
            match &property["default"] {
                Value::Null | Value::Object(_) => {}
                Value::Array(items) if items.is_empty() => {}
                default => meaning += &format!(" Default: `{default}`."),
            }
            let meaning = meaning.trim().replace('|', "\\|");
            *page += &format!("| `{key}` | {} | {meaning} |\n", self.type_name(property));
        }
        for (key, property) in properties {
            if let Some((name, inner)) = self.inner_object(property, format!("{prefix}{key}"))
                // A wave's subtasks repeat another tool's arguments, without their descriptions.
                && inner.to_string().contains("\"description\"")
            {
                *page += &format!("\n{} `{name}`\n\n", self.heading);
                self.add(inner, &format!("{name}."), page);
            }
        }
    }

    /// The object that `node` is, or is a list or a map of, and the name that leads to it.
    fn inner_object(&self, node: &'a Value, name: String) -> Option<(String, &'a Value)> {
        let node = self.resolve(node);
        if node["properties"].is_object() {
            Some((name, node))
        } else if node["items"].is_object() {
            self.inner_object(&node["items"], name + "[]")
        } else if node["additionalProperties"].is_object() {
            self.inner_object(&node["additionalProperties"], name + ".NAME")
        } else {
            None
        }
    }

    /// Looks through references, and through the wrapper around an optional value.
    fn resolve(&self, node: &'a Value) -> &'a Value {
        match (node["$ref"].as_str(), &alternatives(node)[..]) {
            (Some(reference), _) => self.resolve(self.root.pointer(&reference[1..]).unwrap()),
            (None, [only]) => self.resolve(only),
            _ => node,
        }
    }

    fn description(&self, node: &'a Value) -> String {
        let text = [node, self.resolve(node)].into_iter().find_map(|it| it["description"].as_str());
        text.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn type_name(&self, node: &'a Value) -> String {
        let node = self.resolve(node);
        let names: Vec<String> = if let Some(value) = node.get("const") {
            vec![format!("`{value}`")]
        } else if node["enum"].is_array() {
            one_or_many(&node["enum"]).map(|value| format!("`{value}`")).collect()
        } else if !alternatives(node).is_empty() {
            alternatives(node).into_iter().map(|it| self.type_name(it)).collect()
        } else {
            let kinds = one_or_many(&node["type"]).filter_map(Value::as_str);
            kinds.filter(|kind| *kind != "null").map(|kind| self.kind_name(node, kind)).collect()
        };
        if names.is_empty() { "any".into() } else { names.join(", ") }
    }

    fn kind_name(&self, node: &'a Value, kind: &str) -> String {
        match (kind, &node["additionalProperties"]) {
            ("array", _) => format!("list of {}", self.type_name(&node["items"])),
            ("object", values) if values.is_object() => {
                format!("map to {}", self.type_name(values))
            }
            _ => kind.into(),
        }
    }
}

fn alternatives(node: &Value) -> Vec<&Value> {
    let all = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| one_or_many(&node[key]));
    all.filter(|it| it["type"] != "null").collect()
}

fn one_or_many(value: &Value) -> impl Iterator<Item = &Value> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter(|value| !value.is_null())
}
