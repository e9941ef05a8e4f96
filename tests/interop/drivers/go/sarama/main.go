// Command sarama drives the sarama client. The README describes its input and output.
package main

import (
	"context"
	"time"

	"github.com/IBM/sarama"

	"interop/lines"
)

var strategies = map[string]sarama.BalanceStrategy{
	"eager":       sarama.NewBalanceStrategyRange(),
	"cooperative": sarama.NewBalanceStrategyCooperativeSticky(),
}

func main() {
	lines.Serve(lines.Driver{Produce: produce, Consume: consume, Member: member, Copier: newCopier})
}

// newConfig logs in by PLAIN if it is given a user. It does so as clients did before Kafka 1.0,
// with SaslHandshake v0 and a bare token, which no other pinned client can.
func newConfig() *sarama.Config {
	config := sarama.NewConfig()
	if settings := lines.Settings(); settings["sasl.mechanism"] == "PLAIN" {
		config.ApiVersionsRequest = false
		config.Net.SASL.Enable = true
		config.Net.SASL.Version = sarama.SASLHandshakeV0
		config.Net.SASL.User = settings["sasl.username"]
		config.Net.SASL.Password = settings["sasl.password"]
	}
	return config
}

func produce(bootstrap []string, codec string, records []lines.Record) {
	config := newConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	lines.Check(config.Producer.Compression.UnmarshalText([]byte(codec)))

	var messages []*sarama.ProducerMessage
	for _, record := range records {
		var headers []sarama.RecordHeader
		for _, header := range record.Headers {
			headers = append(headers, sarama.RecordHeader(header))
		}
		messages = append(messages, &sarama.ProducerMessage{
			Topic:     record.Topic,
			Partition: record.Number,
			Timestamp: record.Timestamp,
			Key:       sarama.ByteEncoder(record.Key),
			Value:     sarama.ByteEncoder(record.Value),
			Headers:   headers,
		})
	}
	producer := lines.Must(sarama.NewSyncProducer(bootstrap, config))
	lines.Check(producer.SendMessages(messages))
	lines.Check(producer.Close())
}

func consume(bootstrap []string, partitions []lines.Partition, count int64, deliver func(int64, lines.Record)) {
	client := lines.Must(sarama.NewClient(bootstrap, newConfig()))
	// sarama marks a connection as open before it locks it, so goroutines that race to open one can
	// fail with "broker not connected". Asking for each leader opens them here.
	for _, partition := range partitions {
		lines.Must(client.Leader(partition.Topic, partition.Number))
	}
	consumer := lines.Must(sarama.NewConsumerFromClient(client))
	messages := make(chan *sarama.ConsumerMessage)
	for _, partition := range partitions {
		go func() {
			source := lines.Must(consumer.ConsumePartition(partition.Topic, partition.Number, sarama.OffsetOldest))
			for message := range source.Messages() {
				messages <- message
			}
		}()
	}
	for range count {
		message := <-messages
		var headers []lines.Header
		for _, header := range message.Headers {
			headers = append(headers, lines.Header(*header))
		}
		deliver(message.Offset, lines.Record{
			Partition: lines.Partition{Topic: message.Topic, Number: message.Partition},
			Timestamp: message.Timestamp,
			Key:       message.Key,
			Value:     message.Value,
			Headers:   headers,
		})
	}
}

func member(untilLeaving context.Context, bootstrap []string, membership lines.Membership) {
	config := sarama.NewConfig()
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = 200 * time.Millisecond
	config.Consumer.Group.Session.Timeout = membership.SessionTimeout
	config.Consumer.Group.Heartbeat.Interval = 300 * time.Millisecond
	config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{strategies[membership.Protocol]}

	group := lines.Must(sarama.NewConsumerGroup(bootstrap, membership.Group, config))
	for untilLeaving.Err() == nil {
		lines.Check(group.Consume(untilLeaving, []string{membership.Topic}, reporter{}))
	}
	lines.Check(group.Close())
}

// A partition is owned for as long as its claim runs.
type reporter struct{}

func (reporter) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (reporter) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (reporter) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	lines.Report("assigned", claim.Partition())
	for message := range claim.Messages() {
		lines.Report("record", message.Partition, message.Offset)
		session.MarkMessage(message, "")
	}
	lines.Report("revoked", claim.Partition())
	return nil
}
