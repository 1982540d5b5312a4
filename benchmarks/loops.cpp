// The loops that an engine's author would write: one thread, no input checks, and no balancing.
#include <algorithm>
#include <cstdint>
#include <vector>

namespace {

int group(const int* colors, int count, int num_colors, int* order) {
    std::vector<int> cursor(num_colors + 1);
    for (int i = 0; i < count; i++) cursor[colors[i] + 1]++;
    for (int k = 0; k < num_colors; k++) cursor[k + 1] += cursor[k];
    for (int i = 0; i < count; i++) order[cursor[colors[i]]++] = i;
    return num_colors;
}

}  // namespace

// Each particle has a bit for every color that touches it. Rows that find all 64 taken wait for another round.
extern "C" int constraints(const int* rows, int count, int width, int nodes, int* colors, int* order) {
    int num_colors = 0;
    for (int first = 0; num_colors == first && count; first += 64) {
        std::vector<uint64_t> bits(nodes);
        for (int i = 0; i < count; i++) {
            if (first && colors[i] < first) continue;
            const int* row = rows + int64_t(i) * width;
            uint64_t free = ~uint64_t(0);
            for (int k = 0; k < width; k++) free &= ~bits[row[k]];
            for (int k = 0; k < width; k++) bits[row[k]] |= free & -free;
            colors[i] = first + (free ? __builtin_ctzll(free) : 64);
            if (free && colors[i] >= num_colors) num_colors = colors[i] + 1;
        }
    }
    return group(colors, count, num_colors, order);
}

// Each vertex avoids the colors of the lower vertices that share a row with it.
extern "C" int vertices(const int* rows, int count, int width, int nodes, int* colors, int* order) {
    std::vector<int> ends(nodes + 1), below(int64_t(count) * width * (width - 1) / 2), last_user(nodes + 1, -1);
    auto each_pair = [&](auto visit) {
        for (const int* row = rows; row < rows + int64_t(count) * width; row += width)
            for (int j = 1; j < width; j++)
                for (int k = 0; k < j; k++) visit(row[j] < row[k] ? row[j] : row[k], row[j] < row[k] ? row[k] : row[j]);
    };
    each_pair([&](int, int high) { ends[high + 1]++; });
    for (int v = 0; v < nodes; v++) ends[v + 1] += ends[v];
    each_pair([&](int low, int high) { below[ends[high]++] = low; });
    int num_colors = 0;
    for (int v = 0, at = 0; v < nodes; v++) {
        while (at < ends[v]) last_user[colors[below[at++]]] = v;
        int color = 0;
        while (last_user[color] == v) color++;
        colors[v] = color;
        if (color >= num_colors) num_colors = color + 1;
    }
    return group(colors, nodes, num_colors, order);
}

// New rows avoid the colors that standing rows have left at each particle. The caller keeps `bits` as scratch.
extern "C" int overlay(const int* rows, int count, int width, int nodes, const uint64_t* standing, uint64_t* bits,
                       int* colors, int* order) {
    std::copy(standing, standing + nodes, bits);
    for (int i = 0; i < count; i++) {
        const int* row = rows + int64_t(i) * width;
        uint64_t free = ~uint64_t(0);
        for (int k = 0; k < width; k++) free &= ~bits[row[k]];
        for (int k = 0; k < width; k++) bits[row[k]] |= free & -free;
        colors[i] = free ? __builtin_ctzll(free) : 64;
    }
    return group(colors, count, 65, order);
}
