module.exports = require("tensorkiln/ort");
