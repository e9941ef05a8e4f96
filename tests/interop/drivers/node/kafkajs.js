// Drives kafkajs. The README describes the input. It has no `consume`: kafkajs needs a group.
import { Buffer } from "node:buffer";
import process from "node:process";
import { text } from "node:stream/consumers";
import kafkajs from "kafkajs";

/** @type {Record<string, import("kafkajs").CompressionTypes>} */
const CODECS = { none: kafkajs.CompressionTypes.None, gzip: kafkajs.CompressionTypes.GZIP };

/** @param {string} field */
function decode(field) {
  return field === "-" ? null : Buffer.from(field.slice(1), "hex");
}

/**
 * @param {string[]} fields
 * @returns {import("kafkajs").Message}
 */
function parseMessage([, partition, , timestamp, key, value, ...headerFields]) {
  /** @type {Record<string, Buffer[]>} */
  const headers = {};
  for (let i = 0; i < headerFields.length; i += 2) {
    const headerValue = decode(headerFields[i + 1]);
    if (headerValue === null) {
      throw new Error("kafkajs cannot send a null header value");
    }
    (headers[String(decode(headerFields[i]))] ??= []).push(headerValue);
  }
  return { partition: Number(partition), timestamp, key: decode(key), value: decode(value), headers };
}

/**
 * @param {import("kafkajs").Kafka} kafka
 * @param {string[][]} lines
 */
async function produce(kafka, lines) {
  /** @type {Map<string, import("kafkajs").ProducerRecord>} */
  const sends = new Map();
  for (const fields of lines) {
    const [topic, , codec] = fields;
    const send = sends.get(`${topic} ${codec}`) ?? { topic, compression: CODECS[codec], messages: [] };
    send.messages.push(parseMessage(fields));
    sends.set(`${topic} ${codec}`, send);
  }
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const send of sends.values()) {
    await producer.send(send);
  }
  await producer.disconnect();
}

const [verb, bootstrap] = process.argv.slice(2);
if (verb !== "produce") {
  throw new Error(`unknown verb ${verb}`);
}
const input = await text(process.stdin);
await produce(
  new kafkajs.Kafka({ brokers: bootstrap.split(","), logLevel: kafkajs.logLevel.WARN }),
  input.trimEnd().split("\n").map((line) => line.split(" ")),
);
