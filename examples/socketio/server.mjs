// A Socket.IO chat with rooms and a log-in, for the examples to measure. It listens on PORT, or 8080.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Server } from "socket.io";

/** @type {Set<string>} */
const tokens = new Set();
let sequence = 0;

/**
 * @param {import("node:http").IncomingMessage} request
 * @returns {Promise<[status: number, body: object]>}
 */
async function answer(request) {
  if (request.method !== "POST") return [404, { error: "there is only POST /login and POST /say" }];
  const { room, text } = /** @type {{ room?: string, text?: string }} */ (await json(request));
  if (request.url === "/login") {
    const token = randomUUID();
    tokens.add(token);
    return [200, { token }];
  }
  if (!tokens.has(request.headers.authorization?.replace("Bearer ", "") ?? "")) {
    return [401, { error: "log in first" }];
  }
  if (request.url !== "/say" || !room) return [400, { error: "POST a room and a text to /say" }];
  io.to(room).emit("said", { text, sequence: ++sequence });
  return [201, { sequence }];
}

const http = createServer(async (request, response) => {
  const [status, body] = await answer(request).catch((error) => /** @type {const} */ ([400, { error: `${error}` }]));
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
});

// Short, so that a client which ignores heartbeats is cut off within a test.
const io = new Server(http, { pingInterval: 500, pingTimeout: 2000 });
io.use((socket, next) => next(tokens.has(socket.handshake.auth.token) ? undefined : new Error("log in first")));
io.on("connection", (socket) => {
  socket.on("join", async (/** @type {string} */ room, /** @type {(() => void) | undefined} */ joined) => {
    await socket.join(room);
    joined?.();
  });
});

http.listen(Number(process.env.PORT ?? 8080), "127.0.0.1");
