package quickjs

import (
	"encoding/binary"
	"errors"
	"slices"
)

const (
	preambleSize = 8
	pageSize     = 64 << 10
	// growthPages keeps the size of the memory, and so the compiled code, the same through most edits.
	growthPages = 16

	memorySection    = 5
	dataSection      = 11
	dataCountSection = 12
)

var errMalformed = errors.New("the JavaScript engine is not the module that was expected; delete node_modules, and build again")

type section struct {
	id      byte
	content []byte
}

func sectionsOf(module []byte) (sections []section, _ error) {
	if len(module) < preambleSize {
		return nil, errMalformed
	}
	for rest := module[preambleSize:]; len(rest) > 0; {
		size, n := binary.Uvarint(rest[1:])
		if n <= 0 || size > uint64(len(rest)-1-n) {
			return nil, errMalformed
		}
		end := 1 + n + int(size)
		sections, rest = append(sections, section{rest[0], rest[1+n : end]}), rest[end:]
	}
	return sections, nil
}

// memorySize returns the initial size in bytes of a module's one memory, which must have no maximum.
func memorySize(module []byte) (uint64, error) {
	sections, err := sectionsOf(module)
	i := slices.IndexFunc(sections, func(s section) bool { return s.id == memorySection })
	if err != nil || i < 0 {
		return 0, errMalformed
	}
	content := sections[i].content
	if len(content) < 3 || content[0] != 1 || content[1] != 0 {
		return 0, errMalformed
	}
	pages, _ := binary.Uvarint(content[2:])
	return pages * pageSize, nil
}

// withData enlarges a module's memory, and puts data where that used to end.
func withData(module, data []byte) ([]byte, error) {
	address, err := memorySize(module)
	if err != nil {
		return nil, err
	}
	sections, _ := sectionsOf(module) // memorySize has read them
	result := slices.Clone(module[:preambleSize])
	for _, s := range sections {
		switch s.id {
		case memorySection:
			added := (uint64(len(data))/(growthPages*pageSize) + 1) * growthPages
			s.content = binary.AppendUvarint([]byte{1, 0}, address/pageSize+added)
		case dataCountSection:
			s.content = withOneMore(s.content)
		case dataSection:
			s.content = append(withOneMore(s.content), segment(address, data)...)
		}
		result = append(binary.AppendUvarint(append(result, s.id), uint64(len(s.content))), s.content...)
	}
	return result, nil
}

// withOneMore raises the count at the front of a section.
func withOneMore(content []byte) []byte {
	count, n := binary.Uvarint(content)
	return append(binary.AppendUvarint(nil, count+1), content[max(n, 0):]...)
}

func segment(address uint64, data []byte) []byte {
	const active, i32Const, end = 0x00, 0x41, 0x0b
	// The address is signed. With all its five bytes, the top bit is clear.
	header := []byte{active, i32Const}
	for shift := 0; shift < 28; shift += 7 {
		header = append(header, byte(address>>shift)|0x80)
	}
	header = append(header, byte(address>>28), end)
	return append(binary.AppendUvarint(header, uint64(len(data))), data...)
}
