//! The two kinds of weights that can be loaded.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use candle_core::quantized::gguf_file;
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::{llama, quantized_qwen2};
use tokenizers::Tokenizer;

pub(super) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) enum Network {
    Llama { weights: llama::Llama, cache: llama::Cache, empty_cache: llama::Cache },
    Qwen2(quantized_qwen2::ModelWeights),
}

pub(super) struct Loaded {
    pub network: Network,
    pub tokenizer: Tokenizer,
    /// The most tokens in a prompt and its reply together.
    pub window: usize,
}

pub(super) fn load(folder: &Path) -> Result<Loaded> {
    let is_gguf =
        |path: &Path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gguf"));
    if is_gguf(folder) && folder.is_file() {
        return load_gguf(folder);
    }
    let ggufs: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| is_gguf(path))
        .collect();
    match ggufs.as_slice() {
        _ if folder.join("model.safetensors").exists() => load_safetensors(folder),
        [] => Err("it holds neither a GGUF file nor model.safetensors".into()),
        [file] => load_gguf(file),
        _ => Err("it holds several GGUF files, so give the path of one".into()),
    }
}

fn load_gguf(path: &Path) -> Result<Loaded> {
    let mut file = BufReader::new(File::open(path)?);
    let content = gguf_file::Content::read(&mut file)?;
    let value = |key: &str| content.metadata.get(key).ok_or_else(|| format!("it has no {key}"));
    let architecture = value("general.architecture")?.to_string()?;
    if architecture != "qwen2" {
        return Err(format!("its architecture is {architecture}").into());
    }
    let window = value("qwen2.context_length")?.to_u32()? as usize;
    let tokenizer = Tokenizer::from_gguf(&content)?;
    let weights = quantized_qwen2::ModelWeights::from_gguf(content, &mut file, &Device::Cpu)?;
    Ok(Loaded { network: Network::Qwen2(weights), tokenizer, window })
}

fn load_safetensors(folder: &Path) -> Result<Loaded> {
    let read = |name: &str| fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"));
    let config: serde_json::Value = serde_json::from_slice(&read("config.json")?)?;
    if config["model_type"] != "llama" {
        return Err(format!("its model_type is {}", config["model_type"]).into());
    }
    let config = serde_json::from_value::<llama::LlamaConfig>(config)?.into_config(false);
    let tokenizer = Tokenizer::from_bytes(read("tokenizer.json")?)?;
    let tensors = VarBuilder::from_buffered_safetensors(
        read("model.safetensors")?,
        DType::F32,
        &Device::Cpu,
    )?;
    let weights = llama::Llama::load(tensors, &config)?;
    let empty_cache = llama::Cache::new(true, DType::F32, &config, &Device::Cpu)?;
    let network = Network::Llama { weights, cache: empty_cache.clone(), empty_cache };
    Ok(Loaded { network, tokenizer, window: config.max_position_embeddings })
}

impl Network {
    /// Reads `tokens`, which start at `position`, and scores every token that could come next.
    /// Position 0 forgets all that was read before.
    pub fn read(&mut self, tokens: &[u32], position: usize) -> Result<Tensor> {
        let tokens = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        let scores = match self {
            Self::Llama { weights, cache, empty_cache } => {
                if position == 0 {
                    cache.clone_from(empty_cache);
                }
                weights.forward(&tokens, position, cache)?
            }
            Self::Qwen2(weights) => weights.forward(&tokens, position)?,
        };
        Ok(scores.squeeze(0)?)
    }
}
