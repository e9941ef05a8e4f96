//! What producers send, well and badly, and what Kafka 4.4 answers. `validation` holds the validator to this table,
//! and `oracle` holds the table to a real Kafka.

use bytes::{BufMut, BytesMut};
use ringmill_wire::batch::{BatchBuilder, BatchHeader, Codec, Header, ProduceRules, TimestampType};
use ringmill_wire::{ErrorCode, Offset, ProducerId};

use crate::raw::{self, COMPRESSED, compress, record, record_with, records, run, varint};

const OK: ErrorCode = ErrorCode::None;
const INVALID: ErrorCode = ErrorCode::InvalidRecord;
const CORRUPT: ErrorCode = ErrorCode::CorruptMessage;
const TOO_LARGE: ErrorCode = ErrorCode::MessageTooLarge;
const BAD_TIME: ErrorCode = ErrorCode::InvalidTimestamp;
const UNKNOWN: ErrorCode = ErrorCode::UnknownServerError;
const DAY_MS: i64 = 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Plain,
    Compacted,
    AppendTime,
    /// Takes batches of 1,000 bytes and stores them uncompressed.
    Small,
    /// Takes compressed records of 100 bytes, dated no more than an hour ago.
    Strict,
    Stores(Codec),
}

impl Topic {
    pub fn rules(self) -> ProduceRules {
        let default = ProduceRules::default();
        match self {
            Self::Plain => default,
            Self::Compacted => ProduceRules { require_key: true, ..default },
            Self::AppendTime => ProduceRules { timestamp_type: TimestampType::LogAppendTime, ..default },
            Self::Small => ProduceRules { max_message_bytes: 1_000, compression: Some(Codec::None), ..default },
            Self::Strict => {
                ProduceRules { max_decompressed_message_bytes: 100, timestamp_before_max_ms: 3_600_000, ..default }
            }
            Self::Stores(codec) => ProduceRules { compression: Some(codec), ..default },
        }
    }
}

pub struct Case {
    pub name: String,
    pub records: BytesMut,
    pub topic: Topic,
    pub version: i16,
    pub expected: ErrorCode,
    /// The indexes of the records that the answer blames.
    pub blamed: Vec<i32>,
    /// Set where we differ from Kafka on purpose, in the answer or in what is stored: the code that Kafka gives.
    pub kafka: Option<ErrorCode>,
}

impl Case {
    pub fn rules(&self) -> ProduceRules {
        ProduceRules { zstd_allowed: self.version >= 7, ..self.topic.rules() }
    }

    fn on(&mut self, topic: Topic) -> &mut Self {
        self.topic = topic;
        self
    }

    fn version(&mut self, version: i16) {
        self.version = version;
    }

    fn blames(&mut self, indexes: &[i32]) {
        self.blamed = indexes.to_vec();
    }

    fn unlike_kafka(&mut self, code: ErrorCode) -> &mut Self {
        self.kafka = Some(code);
        self
    }
}

pub fn all(now_ms: i64) -> Vec<Case> {
    let mut table = Table { cases: Vec::new(), codec: Codec::None, now_ms };
    table.envelopes();
    table.headers();
    for codec in Codec::ALL {
        table.codec = codec;
        table.record_structure();
        table.topic_rules();
    }
    for codec in COMPRESSED {
        table.codec = codec;
        table.streams();
    }
    table.gzip();
    table.snappy();
    table.lz4();
    table.zstd();
    table.cases
}

struct Table {
    cases: Vec<Case>,
    codec: Codec,
    now_ms: i64,
}

fn with(mut batch: BytesMut, at: usize, bytes: &[u8]) -> BytesMut {
    batch[at..at + bytes.len()].copy_from_slice(bytes);
    batch
}

fn flipped(mut bytes: Vec<u8>, from_end: usize) -> Vec<u8> {
    let at = bytes.len() - from_end;
    bytes[at] ^= 1;
    bytes
}

impl Table {
    fn add(&mut self, name: &str, records: impl AsRef<[u8]>, expected: ErrorCode) -> &mut Case {
        let (name, records) = (format!("{}: {name}", self.codec), records.as_ref().into());
        self.cases.push(Case {
            name,
            records,
            topic: Topic::Plain,
            version: 11,
            expected,
            blamed: vec![],
            kafka: None,
        });
        self.cases.last_mut().unwrap()
    }

    fn batch(&self, count: i32, records: &[u8]) -> BytesMut {
        raw::seal(raw::header(self.codec, count, self.now_ms), &compress(self.codec, records))
    }

    /// Three good records, under an edited header.
    fn edited(&self, edit: impl FnOnce(&mut BatchHeader)) -> BytesMut {
        let mut header = raw::header(self.codec, 3, self.now_ms);
        edit(&mut header);
        raw::seal(header, &compress(self.codec, &records(0..3)))
    }

    fn add_stream(&mut self, name: &str, stream: &[u8], expected: ErrorCode) -> &mut Case {
        self.add(name, raw::seal(raw::header(self.codec, 3, self.now_ms), stream), expected)
    }

    fn add_record(&mut self, name: &str, record: &[u8], expected: ErrorCode) -> &mut Case {
        self.add(name, self.batch(1, record), expected)
    }

    fn envelopes(&mut self) {
        let good = self.edited(|_| {});
        let followed_by = |tail: &[u8]| [&good[..], tail].concat();
        self.add("no bytes", [], INVALID);
        for length in [5, 12, 17, 60, good.len() - 1] {
            self.add(&format!("cut to {length} bytes"), &good[..length], INVALID);
        }
        self.add("two batches", followed_by(&good), INVALID);
        self.add("a few bytes after the batch", followed_by(&[1; 11]), OK);
        self.add("a cut batch after the batch", followed_by(&good[..70]), OK);
        self.add("zeros after the batch", followed_by(&[0; 12]), CORRUPT);
        self.add("a bad magic after the batch", followed_by(&[9; 17]), CORRUPT);
        for (length, expected) in [(-1, CORRUPT), (0, CORRUPT), (13, CORRUPT), (1_000_000, INVALID)] {
            self.add(&format!("length {length}"), with(good.clone(), 8, &i32::to_be_bytes(length)), expected);
        }
        let shrunk = |size: usize| with(good[..size].into(), 8, &(size as i32 - 12).to_be_bytes());
        self.add("just shorter than a header", shrunk(60), CORRUPT);
        // Kafka reads past the end of this one, and reports its own failure.
        self.add("much shorter than a header", shrunk(42), CORRUPT).unlike_kafka(UNKNOWN);
        for (magic, expected) in [(0, INVALID), (1, INVALID), (3, CORRUPT), (0xff, CORRUPT)] {
            self.add(&format!("magic {magic}"), with(good.clone(), 16, &[magic]), expected);
        }
        let bad_crc = |batch| with(batch, 17, &[1, 2, 3, 4]);
        let large = self.batch(1, &record(0, 0, None, &[0; 1_000]));
        self.add("a wrong checksum", bad_crc(good.clone()), CORRUPT);
        self.add("too large", &large, TOO_LARGE).on(Topic::Small);
        self.add("as large as may be", self.batch(1, &record(0, 0, None, &[0; 930])), OK).on(Topic::Small);
        self.add("a byte too large", self.batch(1, &record(0, 0, None, &[0; 931])), TOO_LARGE).on(Topic::Small);
        self.add("size comes before checksum", bad_crc(large.clone()), TOO_LARGE).on(Topic::Small);
        self.add("base offset comes before size", with(large, 7, &[1]), INVALID).on(Topic::Small);
        self.add("checksum comes before count", bad_crc(self.batch(0, &[])), CORRUPT);
    }

    fn headers(&mut self) {
        self.add("base offset 5", self.edited(|header| header.base_offset = Offset(5)), INVALID);
        self.add("leader epoch 99", self.edited(|header| header.leader_epoch.0 = 99), OK);
        self.add("no records", self.batch(0, &[]), INVALID);
        self.add("a negative count", self.batch(-3, &records(0..3)), INVALID);
        self.add("a wrong last offset delta", self.edited(|header| header.last_offset_delta = 3), INVALID);
        self.add("a control batch", self.edited(|header| header.attributes |= 0x20), INVALID);
        self.add("unused attribute bits", self.edited(|header| header.attributes |= 0x0f00), OK);
        self.add("a delete horizon", self.edited(|header| header.attributes |= 0x40), OK);
        let idempotent = |sequence| {
            self.edited(|header| {
                (header.producer_id, header.producer_epoch, header.base_sequence) = (ProducerId(7), 0, sequence);
            })
        };
        let (negative, wrapping) = (idempotent(-1), idempotent(i32::MAX));
        self.add("a producer id with no sequence", negative, INVALID);
        self.add("a sequence that wraps", wrapping, OK).on(Topic::Stores(Codec::Gzip));
        let unknown_codec = self.edited(|header| header.attributes = 5);
        self.add("codec 5", &unknown_codec, UNKNOWN);
        self.add("checksum comes before codec", with(unknown_codec.clone(), 17, &[0; 4]), CORRUPT);
        self.add("codec comes before checksum in v6", with(unknown_codec, 17, &[0; 4]), UNKNOWN).version(6);
    }

    fn record_structure(&mut self) {
        let is_compressed = self.codec != Codec::None;
        let (null, empty) = (&varint(-1)[..], &varint(0)[..]);
        let mut builder = BatchBuilder::new(self.codec);
        let headers = [Header { key: b"a", value: None }, Header { key: b"a", value: Some(b"") }];
        builder.push_with_headers(self.now_ms, None, None, &headers).push(self.now_ms - 5, Some(b""), Some(b""));
        builder.push(self.now_ms + 5, Some(b"large"), Some(&raw::noise(1_000).repeat(200)));
        self.add("from the builder", builder.finish(), OK);

        self.add("a count too high", self.batch(4, &records(0..3)), INVALID);
        self.add("a count too low", self.batch(2, &records(0..3)), INVALID);
        self.add("the largest count", self.batch(i32::MAX, &records(0..3)), INVALID);
        self.add("a byte after the records", self.batch(3, &[records(0..3), vec![0]].concat()), INVALID);
        let good = record(0, 0, Some(b"key"), b"value");
        self.add_record("a cut record", &good[..good.len() - 3], INVALID);
        self.add_record("a record of no bytes", empty, INVALID);
        self.add_record("a negative record length", &[null, &good[1..]].concat(), INVALID);
        self.add_record("a key past the end", &record_with(0, 0, &[&varint(500), b"key", null, empty]), INVALID);
        self.add_record("a value past the end", &record_with(0, 0, &[null, &varint(i32::MAX.into()), empty]), INVALID);
        self.add_record("a key length of -2", &record_with(0, 0, &[&varint(-2), null, empty]), OK);
        self.add_record("a padded varint", &record_with(0, 0, &[&[0x82, 0x80, 0x80, 0x80, 0], b"k", null, empty]), OK);
        self.add_record("an endless key length", &record_with(0, 0, &[&[0x80; 6], null, empty]), INVALID);
        // Kafka reports this as its own failure, but only if the batch is not compressed.
        self.add_record("an endless record length", &[0x80; 12], INVALID).kafka = (!is_compressed).then_some(UNKNOWN);
        self.add_record("a negative header count", &record_with(0, 0, &[null, null, null]), INVALID);
        self.add_record("too many headers", &record_with(0, 0, &[null, null, &varint(1 << 30), empty, null]), INVALID);
        self.add_record("a null header key", &record_with(0, 0, &[null, null, &varint(1), null, null]), INVALID);
        self.add_record("a header key not in UTF-8", &record_with(0, 0, &[null, null, &[2], &run(b"\xff"), null]), OK);

        // Kafka does not look at a compressed record's length, and stores a batch that its consumers cannot read.
        for (name, change) in [("a record length too high", 1), ("a record length too low", -1)] {
            let lying = [&varint(good.len() as i64 - 1 + change), &good[1..]].concat();
            self.add_record(name, &lying, INVALID).kafka = is_compressed.then_some(OK);
        }
        // Kafka renumbers records when it changes their codec. Otherwise it fails in the attempt if they are
        // compressed, and if not, stores offsets that consumers misread.
        let other = Topic::Stores(if is_compressed { Codec::None } else { Codec::Gzip });
        for (name, deltas) in [("offsets with gaps", [0, 500, 70_000]), ("offsets all alike", [0, 0, 0])] {
            self.add(&format!("{name}, in another codec"), self.batch(3, &records(deltas)), OK).on(other);
            self.add(name, self.batch(3, &records(deltas)), OK).unlike_kafka(if is_compressed { UNKNOWN } else { OK });
        }
    }

    fn topic_rules(&mut self) {
        let now_ms = self.now_ms;
        let dated = |deltas: [i64; 3]| -> Vec<u8> {
            deltas.into_iter().zip(0..).flat_map(|(ms, delta)| record(ms, delta, Some(b"k"), b"v")).collect()
        };
        let keyless = [record(0, 0, Some(b"k"), b"v"), record(0, 1, None, b"v"), record(0, 2, None, b"v")].concat();
        self.add("null keys", self.batch(3, &keyless), OK);
        self.add("null keys, compacted", self.batch(3, &keyless), INVALID).on(Topic::Compacted).blames(&[1, 2]);
        self.add("structure comes before keys", self.batch(4, &keyless), INVALID).on(Topic::Compacted);
        self.add_record("an empty key, compacted", &record(0, 0, Some(b""), b"v"), OK).on(Topic::Compacted);
        let both = [record(DAY_MS, 0, None, b"v"), record(DAY_MS, 1, Some(b"k"), b"v")].concat();
        self.add("a bad time outranks a null key", self.batch(2, &both), BAD_TIME).on(Topic::Compacted).blames(&[0, 1]);
        self.add_record("a null key hides a bad time", &record(DAY_MS, 0, None, b""), INVALID)
            .on(Topic::Compacted)
            .blames(&[0]);

        self.add("dated tomorrow", self.batch(3, &dated([0, DAY_MS, 0])), BAD_TIME).blames(&[1]);
        self.add("dated tomorrow, append time", self.batch(3, &dated([0, DAY_MS, 0])), OK).on(Topic::AppendTime);
        self.add("dated 1970", self.batch(3, &dated([-now_ms, 0, 0])), OK);
        self.add("dated before 1970", self.batch(3, &dated([-now_ms - 9; 3])), OK);
        self.add("dated yesterday", self.batch(3, &dated([0, 0, -DAY_MS])), BAD_TIME).on(Topic::Strict).blames(&[2]);
        self.add("not dated", self.batch(3, &dated([-now_ms - 1; 3])), OK).on(Topic::Strict);
        self.add("no max timestamp", self.edited(|header| header.max_timestamp = -1), OK);
        self.add("a max timestamp too high", self.edited(|header| header.max_timestamp += DAY_MS), OK);

        let claims =
            |time| self.edited(|header| (header.attributes, header.max_timestamp) = (header.attributes | 8, time));
        let (now, never, tomorrow) = (claims(now_ms + 2), claims(-1), claims(now_ms + DAY_MS));
        self.add("claims an append time", &now, OK);
        // Kafka clears the flag, and so stores a record whose time it never checked.
        let mut header = raw::header(self.codec, 1, now_ms);
        header.attributes |= 8;
        let hidden = raw::seal(header, &compress(self.codec, &record(DAY_MS, 0, None, b"")));
        self.add("claims an append time, dated tomorrow", hidden, BAD_TIME).unlike_kafka(OK).blames(&[0]);
        self.add("claims an append time of -1", never, BAD_TIME).blames(&[0, 1, 2]);
        self.add("claims an append time tomorrow", tomorrow, BAD_TIME).blames(&[0, 1, 2]);
        self.add("claims an append time, append time", now, BAD_TIME).on(Topic::AppendTime).blames(&[0, 1, 2]);

        let over = if self.codec == Codec::None { OK } else { INVALID };
        self.add_record("a record at the limit", &record(0, 0, None, &[0; 93]), OK).on(Topic::Strict);
        self.add_record("a record over the limit", &record(0, 0, None, &[0; 94]), over).on(Topic::Strict);
        self.add_record("too large as stored", &record(0, 0, None, &[0; 2_000]), TOO_LARGE).on(Topic::Small);
        for stored in Codec::ALL {
            self.add(&format!("stored as {stored}"), self.edited(|_| {}), OK).on(Topic::Stores(stored));
        }
        let in_v6 = if self.codec == Codec::Zstd { ErrorCode::UnsupportedCompressionType } else { OK };
        self.add("in v6", self.edited(|_| {}), in_v6).version(6);
        self.add("in v7", self.edited(|_| {}), OK).version(7);
    }

    fn streams(&mut self) {
        let codec = self.codec;
        let (plain, stream) = (records(0..3), compress(codec, &records(0..3)));
        let is = |codecs: &[Codec], then, otherwise| if codecs.contains(&codec) { then } else { otherwise };
        self.add_stream("an empty payload", &[], is(&[Codec::Zstd], INVALID, UNKNOWN));
        self.add_stream("a stream of nothing", &compress(codec, &[]), INVALID);
        self.add_stream("not compressed", &plain, UNKNOWN);
        self.add_stream("cut in half", &stream[..stream.len() / 2], UNKNOWN);
        self.add_stream("cut by a byte", &stream[..stream.len() - 1], UNKNOWN);
        let with_garbage = [&stream[..], &[7; 40]].concat();
        self.add_stream("garbage after the stream", &with_garbage, is(&[Codec::Gzip, Codec::Lz4], OK, UNKNOWN));
        let joined = [compress(codec, &plain[..20]), compress(codec, &[]), compress(codec, &plain[20..])].concat();
        let expected = is(&[Codec::Gzip, Codec::Zstd], OK, is(&[Codec::Lz4], INVALID, UNKNOWN));
        self.add_stream("streams joined", &joined, expected);
    }

    fn gzip(&mut self) {
        self.codec = Codec::Gzip;
        let stream = compress(Codec::Gzip, &records(0..3));
        let named = flate2::GzBuilder::new().filename("name").comment("comment").extra([1, 2, 3]);
        self.add_stream("optional header fields", &raw::gzip(named, &records(0..3)), OK);
        self.add_stream("a wrong checksum", &flipped(stream.clone(), 8), UNKNOWN);
        self.add_stream("a wrong size", &flipped(stream.clone(), 4), UNKNOWN);
        let header = [&stream[..3], &[2], &stream[4..10]].concat();
        let mut crc = flate2::Crc::new();
        crc.update(&header);
        for (name, sum, expected) in [("right", crc.sum(), OK), ("wrong", !crc.sum(), UNKNOWN)] {
            let checked = [&header, &sum.to_le_bytes()[..2], &stream[10..]].concat();
            self.add_stream(&format!("a {name} header checksum"), &checked, expected);
        }
    }

    fn snappy(&mut self) {
        self.codec = Codec::Snappy;
        let plain = records(0..3);
        let stream = raw::xerial(&plain, 7);
        self.add_stream("framed", &stream, OK);
        self.add_stream(
            "framed and joined",
            &[raw::xerial(&plain[..20], 7), raw::xerial(&plain[20..], 7)].concat(),
            OK,
        );
        self.add_stream("framed, with no block", raw::XERIAL_HEADER, INVALID);
        self.add_stream("framed, and cut", &stream[..stream.len() - 1], UNKNOWN);
        self.add_stream("framed, with two bytes after", &[&stream[..], &[0, 0]].concat(), OK);
        self.add_stream("framed, with a block of no bytes", &[&stream[..], &[0; 4]].concat(), UNKNOWN);
        self.add_stream("framed, with an empty block", &[&stream[..], &[0, 0, 0, 1, 0]].concat(), OK);
        self.add_stream("framed, with a negative length", &[&stream[..], &[0xff; 8]].concat(), UNKNOWN);
        self.add_stream("framed, in version 0", &with(stream[..].into(), 11, &[0]), OK);
        self.add_stream("claims a megabyte", &[0x80, 0x80, 0x40, 0, 0], UNKNOWN);
    }

    fn lz4(&mut self) {
        use lz4::liblz4::BlockChecksum::BlockChecksumEnabled;

        self.codec = Codec::Lz4;
        let plain = records(0..3);
        let frame = |adjust: fn(&mut lz4::EncoderBuilder) -> &mut lz4::EncoderBuilder| {
            raw::lz4_frame(&plain, |builder| _ = adjust(builder))
        };
        let block_sums = frame(|builder| builder.block_checksum(BlockChecksumEnabled));
        let content_sum = frame(|builder| builder.checksum(lz4::ContentChecksum::ChecksumEnabled));
        self.add_stream("block checksums", &block_sums, OK);
        self.add_stream("a wrong block checksum", &flipped(block_sums, 5), UNKNOWN);
        self.add_stream("a content checksum", &content_sum, OK);
        self.add_stream("a cut content checksum", &content_sum[..content_sum.len() - 1], UNKNOWN);
        self.add_stream("a wrong content checksum", &flipped(content_sum, 1), OK);
        self.add_stream("a content size", &raw::lz4_frame(&plain, |builder| _ = builder.content_size(45)), OK);
        self.add_stream("linked blocks", &frame(|builder| builder.block_mode(lz4::BlockMode::Linked)), UNKNOWN);
        let stream = frame(|builder| builder);
        self.add_stream("a wrong header checksum", &flipped(stream.clone(), stream.len() - 6), UNKNOWN);
        self.add_stream("no end mark", &stream[..stream.len() - 4], UNKNOWN);
        for (name, value) in [("compressed", vec![0; 900_000]), ("stored", raw::noise(300_000))] {
            let large = raw::lz4_frame(&record(0, 0, None, &value), |builder| {
                builder.block_size(lz4::BlockSize::Max4MB);
            });
            self.add(
                &format!("one large {name} block"),
                raw::seal(raw::header(Codec::Lz4, 1, self.now_ms), &large),
                OK,
            );
        }
    }

    fn zstd(&mut self) {
        self.codec = Codec::Zstd;
        let plain = records(0..3);
        let stream = compress(Codec::Zstd, &plain);
        let mut skippable = vec![0x50, 0x2a, 0x4d, 0x18];
        skippable.put_u32_le(2);
        self.add_stream("a skippable frame", &[&skippable[..], &[1, 2], &stream].concat(), OK);
        self.add_stream("a content size", &zstd::bulk::compress(&plain, 3).unwrap(), OK);
        for (window_log, expected) in [(27, OK), (28, UNKNOWN)] {
            let wide = with(stream[..].into(), 5, &[(window_log - 10) << 3]);
            self.add_stream(&format!("a window of 2^{window_log}"), &wide, expected);
        }
    }
}
