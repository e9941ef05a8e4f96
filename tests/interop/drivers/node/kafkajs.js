// Drives kafkajs. The README describes the input and output.
import { Buffer } from "node:buffer";
import { randomUUID } from "node:crypto";
import process from "node:process";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import kafkajs from "kafkajs";

/** @type {Record<string, import("kafkajs").CompressionTypes>} */
const CODECS = { none: kafkajs.CompressionTypes.None, gzip: kafkajs.CompressionTypes.GZIP };

/** @param {string} field */
function decode(field) {
  return field === "-" ? null : Buffer.from(field.slice(1), "hex");
}

/** @param {Buffer | string | null | undefined} data */
function encode(data) {
  return data === null || data === undefined ? "-" : `x${Buffer.from(data).toString("hex")}`;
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

/**
 * kafkajs cannot be assigned partitions, so a new group reads the whole of their topics.
 * @param {import("kafkajs").Kafka} kafka
 * @param {string[][]} lines
 */
async function consume(kafka, lines) {
  let missing = lines.reduce((sum, [, , count]) => sum + Number(count), 0);
  const consumer = await subscribed(kafka, { groupId: randomUUID() }, [...new Set(lines.map(([topic]) => topic))]);
  await new Promise((resolve) => {
    consumer.run({
      async eachMessage({ topic, partition, message }) {
        const headers = Object.entries(message.headers ?? {}).flatMap(([name, values]) =>
          [values].flat().flatMap((value) => [name, value]),
        );
        const data = [message.key, message.value, ...headers].map(encode);
        process.stdout.write(`${[topic, partition, message.offset, message.timestamp, ...data].join(" ")}\n`);
        if (--missing === 0) {
          resolve(undefined);
        }
      },
    });
  });
  await consumer.disconnect();
}

/**
 * @param {import("kafkajs").Kafka} kafka
 * @param {string[]} membership
 */
async function member(kafka, [groupId, topic, , sessionTimeout]) {
  const config = { groupId, sessionTimeout: Number(sessionTimeout), heartbeatInterval: 300 };
  const consumer = await subscribed(kafka, config, [topic]);
  /** @type {number[]} */
  let owned = [];
  /** @param {string} event */
  const giveUp = (event) => owned.splice(0).forEach((partition) => report(event, partition));
  consumer.on(consumer.events.REBALANCING, () => giveUp("revoked"));
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    // It rejoins without notice when the coordinator has forgotten it.
    giveUp("lost");
    owned = [...(payload.memberAssignment[topic] ?? [])];
    owned.forEach((partition) => report("assigned", partition));
  });
  await consumer.run({ eachMessage: async ({ partition, message }) => report("record", partition, message.offset) });

  await text(process.stdin);
  // Its own event for this comes only once it has left, so we stop reading and say so ourselves.
  consumer.pause([{ topic }]);
  giveUp("revoked");
  await consumer.disconnect();
  giveUp("revoked");
}

/**
 * @param {import("kafkajs").Kafka} kafka
 * @param {string[]} route
 */
async function copier(kafka, [id, source, topic, partitions]) {
  const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
  const producer = kafka.producer({ transactionalId: id, idempotent: true, maxInFlightRequests: 1, createPartitioner });
  await producer.connect();
  // Only the first transaction asks for a producer id, and so fences others. It is begun early.
  let transaction = await producer.transaction();
  report("done");
  for await (const line of createInterface({ input: process.stdin })) {
    const [command, count] = line.split(" ");
    if (command === "copy") {
      const messages = await take(kafka, id, source, Number(count));
      for (const [copied, { value }] of messages.entries()) {
        await transaction.send({ topic, messages: [{ partition: copied % Number(partitions), value }] });
      }
      const offset = String(Number(messages[messages.length - 1].offset) + 1);
      await transaction.sendOffsets({ consumerGroupId: id, topics: [{ topic: source, partitions: [{ partition: 0, offset }] }] });
    } else {
      await (command === "commit" ? transaction.commit() : transaction.abort());
      transaction = await producer.transaction();
    }
    report("done");
  }
  await producer.disconnect();
}

/**
 * Reads on from the group's offsets, and commits none.
 * @param {import("kafkajs").Kafka} kafka
 * @param {string} groupId
 * @param {string} topic
 * @param {number} count
 */
async function take(kafka, groupId, topic, count) {
  const consumer = await subscribed(kafka, { groupId }, [topic]);
  /** @type {import("kafkajs").KafkaMessage[]} */
  const messages = [];
  await new Promise((resolve) => {
    consumer.run({
      autoCommit: false,
      async eachMessage({ message }) {
        if (messages.push(message) === count) {
          resolve(undefined);
        }
      },
    });
  });
  await consumer.disconnect();
  return messages.slice(0, count);
}

/**
 * @param {import("kafkajs").Kafka} kafka
 * @param {import("kafkajs").ConsumerConfig} config
 * @param {string[]} topics
 */
async function subscribed(kafka, config, topics) {
  const consumer = kafka.consumer({ maxWaitTimeInMs: 100, ...config });
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    if (!payload.restart) {
      throw payload.error;
    }
  });
  await consumer.connect();
  await consumer.subscribe({ topics, fromBeginning: true });
  return consumer;
}

/** @param {(string | number)[]} fields */
function report(...fields) {
  process.stdout.write(`${process.hrtime.bigint()} ${fields.join(" ")}\n`);
}

async function input() {
  return (await text(process.stdin)).trimEnd().split("\n").map((line) => line.split(" "));
}

const [verb, bootstrap, ...rest] = process.argv.slice(2);
const kafka = new kafkajs.Kafka({
  brokers: bootstrap.split(","),
  logLevel: kafkajs.logLevel.WARN,
  // By default some levels go to the standard output.
  logCreator: () => (entry) => process.stderr.write(`${JSON.stringify(entry)}\n`),
});
if (verb === "produce") {
  await produce(kafka, await input());
} else if (verb === "consume") {
  await consume(kafka, await input());
} else if (verb === "member") {
  await member(kafka, rest);
} else if (verb === "copier") {
  await copier(kafka, rest);
} else {
  throw new Error(`unknown verb ${verb}`);
}
