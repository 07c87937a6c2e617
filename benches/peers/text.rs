//! Seeded text that compresses about as agents' transcripts do.

use rand::{Rng, SeedableRng, rngs::SmallRng};

const WORDS: usize = 6_000;
const PHRASES: usize = 3_000;

pub struct Vocabulary {
    words: Vec<String>,
    phrases: Vec<String>,
}

/// From 0 to `count`, with the chance of each falling as one over its rank.
pub fn skewed(random: &mut SmallRng, count: usize) -> usize {
    ((count as f64 + 1.0).powf(random.random()) as usize - 1).min(count - 1)
}

impl Vocabulary {
    pub fn new() -> Self {
        const LETTERS: &[u8] = b"eeeetttaaaooiiinnsssrrhlldcumfpgwybvk_";
        let mut random = SmallRng::seed_from_u64(1);
        let mut word = |_| {
            let length = random.random_range(2..11);
            (0..length)
                .map(|_| char::from(LETTERS[random.random_range(0..LETTERS.len())]))
                .collect()
        };
        let words: Vec<String> = (0..WORDS).map(&mut word).collect();
        let mut phrase = |_| {
            let length = random.random_range(3..9);
            let picked: Vec<&str> =
                (0..length).map(|_| &*words[skewed(&mut random, WORDS)]).collect();
            picked.join([" ", " ", " ", "/", "."][random.random_range(0..5)])
        };
        Self { phrases: (0..PHRASES).map(&mut phrase).collect(), words }
    }

    /// About `mean_bytes` long, and from a quarter of that to nearly twice.
    pub fn text(&self, random: &mut SmallRng, mean_bytes: usize) -> String {
        let length = random.random_range(mean_bytes / 4..mean_bytes * 7 / 4);
        let mut text = String::with_capacity(length + 100);
        while text.len() < length {
            match random.random_range(0..100) {
                0..24 => text += &format!("{:x}", random.random::<u32>()),
                24..62 => text += &self.words[skewed(random, WORDS)],
                62..86 => text += &self.phrases[skewed(random, 40)],
                _ => text += &self.phrases[skewed(random, PHRASES)],
            }
            text.push(if random.random_ratio(1, 6) { '\n' } else { ' ' });
        }
        text
    }
}
