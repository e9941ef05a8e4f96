// Command franz-go drives the franz-go client. The README describes its input and output.
package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"interop/lines"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var protocols = map[string][]kgo.Opt{
	"eager":       {kgo.Balancers(kgo.RangeBalancer())},
	"cooperative": {kgo.Balancers(kgo.CooperativeStickyBalancer())},
	"consumer":    {kgo.ServerSideBalancer()},
}

// A partition that is assigned late waits for the fetch in flight: by default, for 5 s.
var shortFetches = kgo.FetchMaxWait(100 * time.Millisecond)

func main() {
	lines.Serve(lines.Driver{Produce: produce, Consume: consume, Member: member, Copier: newCopier})
}

func produce(bootstrap []string, codec string, records []lines.Record) {
	var sent []*kgo.Record
	for _, record := range records {
		var headers []kgo.RecordHeader
		for _, header := range record.Headers {
			headers = append(headers, kgo.RecordHeader{Key: string(header.Key), Value: header.Value})
		}
		sent = append(sent, &kgo.Record{
			Topic:     record.Topic,
			Partition: record.Number,
			Timestamp: record.Timestamp,
			Key:       record.Key,
			Value:     record.Value,
			Headers:   headers,
		})
	}
	client := connect(bootstrap,
		kgo.ProducerBatchCompression(codecs[codec]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	lines.Check(client.ProduceSync(context.Background(), sent...).FirstErr())
}

func consume(bootstrap []string, partitions []lines.Partition, count int64, deliver func(int64, lines.Record)) {
	starts := map[string]map[int32]kgo.Offset{}
	for _, partition := range partitions {
		if starts[partition.Topic] == nil {
			starts[partition.Topic] = map[int32]kgo.Offset{}
		}
		starts[partition.Topic][partition.Number] = kgo.NewOffset().AtStart()
	}
	client := connect(bootstrap, kgo.ConsumePartitions(starts), shortFetches)
	defer client.Close()

	for count > 0 {
		fetches := client.PollFetches(context.Background())
		lines.Check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			var headers []lines.Header
			for _, header := range record.Headers {
				headers = append(headers, lines.Header{Key: []byte(header.Key), Value: header.Value})
			}
			deliver(record.Offset, lines.Record{
				Partition: lines.Partition{Topic: record.Topic, Number: record.Partition},
				Timestamp: record.Timestamp,
				Key:       record.Key,
				Value:     record.Value,
				Headers:   headers,
			})
			count--
		})
	}
}

func member(untilLeaving context.Context, bootstrap []string, membership lines.Membership) {
	report := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
			// What the callback that this one replaces would do.
			if event == "revoked" {
				if err := client.CommitUncommittedOffsets(ctx); err != nil {
					log.Print(err)
				}
			}
			for _, partition := range partitions[membership.Topic] {
				lines.Report(event, partition)
			}
		}
	}
	client := lines.Must(kgo.NewClient(append(protocols[membership.Protocol],
		kgo.SeedBrokers(bootstrap...),
		kgo.ConsumerGroup(membership.Group),
		kgo.ConsumeTopics(membership.Topic),
		kgo.SessionTimeout(membership.SessionTimeout),
		kgo.HeartbeatInterval(300*time.Millisecond),
		kgo.AutoCommitInterval(200*time.Millisecond),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(report("assigned")),
		kgo.OnPartitionsRevoked(report("revoked")),
		kgo.OnPartitionsLost(report("lost")),
		shortFetches)...))
	defer client.Close()

	for untilLeaving.Err() == nil {
		fetches := client.PollFetches(untilLeaving)
		if err := fetches.Err(); !errors.Is(err, context.Canceled) {
			lines.Check(err)
		}
		fetches.EachRecord(func(record *kgo.Record) {
			lines.Report("record", record.Partition, record.Offset)
		})
		client.AllowRebalance()
	}
}
