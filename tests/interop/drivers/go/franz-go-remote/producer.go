package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type record struct {
	place
	Timestamp  int64
	Key, Value *string
	Headers    [][2]string
}

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func (s *session) startProducer(ctx context.Context, r request, answer fields) (err error) {
	options := []kgo.Opt{
		kgo.ProducerBatchCompression(codecs[r.Codec]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProduceRequestTimeout(milliseconds(s.settings.RequestMs)),
		// Otherwise it would hide a gap in its sequence by sending again under a new epoch.
		kgo.StopProducerOnDataLossDetected(),
	}
	if !r.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()))
	}
	if r.TransactionalID != "" {
		options = append(options,
			kgo.TransactionalID(r.TransactionalID),
			kgo.TransactionTimeout(milliseconds(s.settings.TransactionMs)))
	}
	if s.producer, err = s.connect(options...); err != nil || !r.Idempotent {
		return err
	}
	answer["producer_id"], _, err = s.producer.ProducerID(ctx)
	return err
}

func (s *session) send(records []record) {
	for _, one := range records {
		sent := &kgo.Record{
			Topic:     one.Topic,
			Partition: one.Partition,
			Timestamp: time.UnixMilli(one.Timestamp),
			Key:       data(one.Key),
			Value:     data(one.Value),
		}
		for _, header := range one.Headers {
			sent.Headers = append(sent.Headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
		}
		id := one.Headers[0][1]
		s.producer.Produce(context.Background(), sent, func(stored *kgo.Record, err error) {
			if err != nil {
				s.deliveries.add(fields{"id": id, "error": err.Error()})
			} else {
				s.deliveries.add(fields{"id": id, "offset": stored.Offset})
			}
		})
	}
}

func data(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}
