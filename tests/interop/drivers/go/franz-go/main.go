// Command franz-go drives the franz-go client. The README describes its input and output.
package main

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: franz-go produce|consume BOOTSTRAP")
	}
	var lines [][]string
	for line := range strings.Lines(string(must(io.ReadAll(os.Stdin)))) {
		lines = append(lines, strings.Fields(line))
	}
	switch seed := kgo.SeedBrokers(os.Args[2]); os.Args[1] {
	case "produce":
		produce(seed, lines)
	case "consume":
		consume(seed, lines)
	default:
		log.Fatalf("unknown verb %q", os.Args[1])
	}
}

func produce(seed kgo.Opt, lines [][]string) {
	byCodec := map[string][]*kgo.Record{}
	for _, fields := range lines {
		byCodec[fields[2]] = append(byCodec[fields[2]], parseRecord(fields))
	}
	for codec, records := range byCodec {
		client := must(kgo.NewClient(seed,
			kgo.ProducerBatchCompression(codecs[codec]),
			kgo.RecordPartitioner(kgo.ManualPartitioner())))
		check(client.ProduceSync(context.Background(), records...).FirstErr())
		client.Close()
	}
}

func consume(seed kgo.Opt, lines [][]string) {
	partitions := map[string]map[int32]kgo.Offset{}
	var missing int64
	for _, fields := range lines {
		if partitions[fields[0]] == nil {
			partitions[fields[0]] = map[int32]kgo.Offset{}
		}
		partitions[fields[0]][int32(number(fields[1]))] = kgo.NewOffset().AtStart()
		missing += number(fields[2])
	}
	// A partition that is assigned late waits for the fetch in flight: by default, for 5 s.
	client := must(kgo.NewClient(seed,
		kgo.ConsumePartitions(partitions),
		kgo.FetchMaxWait(100*time.Millisecond)))
	defer client.Close()

	out := bufio.NewWriter(os.Stdout)
	for missing > 0 {
		fetches := client.PollFetches(context.Background())
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			printRecord(out, record)
			missing--
		})
	}
	check(out.Flush())
}

func parseRecord(fields []string) *kgo.Record {
	record := &kgo.Record{
		Topic:     fields[0],
		Partition: int32(number(fields[1])),
		Timestamp: time.UnixMilli(number(fields[3])),
		Key:       decode(fields[4]),
		Value:     decode(fields[5]),
	}
	for i := 6; i < len(fields); i += 2 {
		header := kgo.RecordHeader{Key: string(decode(fields[i])), Value: decode(fields[i+1])}
		record.Headers = append(record.Headers, header)
	}
	return record
}

func printRecord(out io.Writer, record *kgo.Record) {
	fmt.Fprintf(out, "%s %d %d %d %s %s", record.Topic, record.Partition, record.Offset,
		record.Timestamp.UnixMilli(), encode(record.Key), encode(record.Value))
	for _, header := range record.Headers {
		fmt.Fprintf(out, " %s %s", encode([]byte(header.Key)), encode(header.Value))
	}
	fmt.Fprintln(out)
}

func decode(field string) []byte {
	if field == "-" {
		return nil
	}
	return must(hex.DecodeString(field[1:]))
}

func encode(data []byte) string {
	if data == nil {
		return "-"
	}
	return "x" + hex.EncodeToString(data)
}

func number(field string) int64 {
	return must(strconv.ParseInt(field, 10, 64))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
