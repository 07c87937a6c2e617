// Checks Deedbook's output, in files of the working folder, with the code of Go's checksum database.
package main

import (
	"encoding/binary"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func read(name string) string {
	return string(must(os.ReadFile(name)))
}

func checkpoint(signed string) tlog.Tree {
	keys := note.VerifierList(must(note.NewVerifier(read("key"))))
	lines := strings.Split(must(note.Open([]byte(signed), keys)).Text, "\n")
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

// proof returns the number on the line that starts with field, the hashes after it, and the checkpoint.
func proof(name, field string) (int64, []tlog.Hash, tlog.Tree) {
	head, signed, _ := strings.Cut(read(name), "\n\n")
	lines := strings.Split(head[strings.LastIndex(head, field)+len(field):], "\n")
	var hashes []tlog.Hash
	for _, line := range lines[1:] {
		hashes = append(hashes, must(tlog.ParseHash(line)))
	}
	return must(strconv.ParseInt(lines[0], 10, 64)), hashes, checkpoint(signed)
}

func main() {
	var leaves, stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return hashes, nil
	})
	for entries := []byte(read("entries")); len(entries) > 0; {
		end := 2 + binary.BigEndian.Uint16(entries)
		stored = append(stored, must(tlog.StoredHashes(int64(len(leaves)), entries[2:end], reader))...)
		leaves, entries = append(leaves, tlog.RecordHash(entries[2:end])), entries[end:]
	}

	index, hashes, tree := proof("inclusion", "index ")
	check(tlog.CheckRecord(hashes, tree.N, tree.Hash, index, leaves[index]))
	if must(tlog.TreeHash(tree.N, reader)) != tree.Hash {
		log.Fatal("the entries do not give the checkpoint's root")
	}
	size, hashes, tree := proof("consistency", "old ")
	check(tlog.CheckTree(hashes, tree.N, tree.Hash, size, checkpoint(read("old")).Hash))
	os.Stdout.WriteString("ok: " + strconv.FormatInt(size, 10) + " of " + strconv.FormatInt(tree.N, 10) + "\n")
}
