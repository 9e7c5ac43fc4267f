//! The models that depute can download, each pinned to its exact bytes.

pub(super) struct KnownModel {
    pub id: &'static str,
    /// Its repository on the Hugging Face hub.
    pub repository: &'static str,
    pub revision: &'static str,
    pub files: &'static [KnownFile],
    /// The usual limit on a reply. A small model that has begun to repeat itself never stops.
    pub reply_tokens: usize,
}

pub(super) struct KnownFile {
    pub name: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

pub(super) const ALL: [&KnownModel; 2] = [&DEFAULT, &FOR_TESTS];

pub(super) const DEFAULT: KnownModel = KnownModel {
    id: "qwen2.5-coder-1.5b",
    repository: "Qwen/Qwen2.5-Coder-1.5B-Instruct-GGUF",
    revision: "f86cb2c1fa58255f8052cc32aeede1b7482d4361",
    files: &[KnownFile {
        name: "qwen2.5-coder-1.5b-instruct-q4_k_m.gguf",
        bytes: 1_117_320_768,
        sha256: "cc324af070c2ecbfd324a30884d2f951a7ff756aba85cb811a6ec436933bb046",
    }],
    reply_tokens: 4096,
};

const FOR_TESTS: KnownModel = KnownModel {
    id: "smollm2-135m",
    repository: "HuggingFaceTB/SmolLM2-135M-Instruct",
    revision: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    files: &[
        KnownFile {
            name: "config.json",
            bytes: 861,
            sha256: "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
        },
        KnownFile {
            name: "tokenizer.json",
            bytes: 2_104_556,
            sha256: "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
        },
        KnownFile {
            name: "model.safetensors",
            bytes: 269_060_552,
            sha256: "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
        },
    ],
    reply_tokens: 1024,
};

/// The model with this id or repository.
pub(super) fn find(name: &str) -> Option<&'static KnownModel> {
    ALL.into_iter().find(|known| {
        known.id.eq_ignore_ascii_case(name) || known.repository.eq_ignore_ascii_case(name)
    })
}
